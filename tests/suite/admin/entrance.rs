//! Setting up, signing in, joining and getting back in.

use super::browser::{Browser, PASSWORD, Seen, link_in};
use crate::support::*;

const OTHER_PASSWORD: &str = "another fine password";

#[tokio::test]
async fn an_empty_server_prints_a_link_that_sets_it_up_once() {
    use tokio::io::{AsyncBufReadExt, BufReader};
    let installation = Installation::empty("").await;
    let mut server = installation.command(&["serve"]).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let link = loop {
        if let Some((_, link)) = log.next_line().await.unwrap().unwrap().split_once("to set this server up, open ") {
            break link.to_string();
        }
    };
    let (browser, link) = (Browser::new(link.split("/admin").next().unwrap()), link_in(&link));
    browser.get("").await.says(200, "not set up yet");
    let set_up = async |password| {
        browser.submit(&link, &link, &[("name", "Acme"), ("email", OWNER), ("password", password)]).await
    };
    assert_has(&set_up("short").await.says(422, "at least 12 characters").html, "value=\"Acme\"");
    set_up(PASSWORD).await.says(200, "Four steps to your first send");
    browser.get("/health").await.says(200, "Acme");
    browser.get(&link).await.says(404, "no longer works");
    assert_eq!(set_up(PASSWORD).await.status, 404);
    assert_lacks(&installation.stored_text().await, PASSWORD);

    installation.run(&["reset-password", "--email", "nobody@example.com"]).await.fails_with("nobody signs in");
    let link = link_in(&installation.run(&["reset-password", "--email", OWNER]).await.stdout);
    browser.submit(&link, &link, &[("password", OTHER_PASSWORD)]).await;
    browser.sign_in(OWNER, OTHER_PASSWORD).await.says(200, "Overview");
}

#[tokio::test]
async fn a_session_starts_with_the_password_and_ends_on_signing_out_or_with_age() {
    let world = World::new().await;
    Browser::operator(&world).await;
    assert_eq!(world.first_step().await, None);
    let browser = Browser::new(&world.base);
    assert_has(&browser.get("/keys").await.html, "name=\"_next\" value=\"/admin/keys\"");
    for (email, password) in [(OWNER, OTHER_PASSWORD), ("nobody@example.com", PASSWORD)] {
        assert_lacks(&browser.sign_in(email, password).await.says(422, "not right for this address").html, password);
    }
    for (next, lands_at) in
        [("/admin/keys", "/keys"), ("https://elsewhere.example/admin/", ""), ("//elsewhere.example", "")]
    {
        let form = [("email", "OWNER@example.com"), ("password", PASSWORD), ("_next", next)];
        assert_eq!(browser.submit("/sign-in", "/sign-in", &form).await.path, lands_at);
    }
    let stolen = browser.request(reqwest::Method::GET, "/keys");
    browser.submit("", "/me/sign-out", &[]).await.says(200, "You are signed out");
    assert_eq!(browser.send(stolen).await.path, "/sign-in");

    let over_https = browser.posting("/sign-in", &[("email", OWNER), ("password", PASSWORD)]);
    let seen = browser
        .send(over_https.header("origin", "https://mail.example.com").header("sec-fetch-site", "same-origin"))
        .await;
    ["HttpOnly", "SameSite=Lax", "Secure", "Path=/admin"].iter().for_each(|part| assert_has(&seen.cookies[0], part));
    world.skip(seconds(31 * 24 * 3600));
    assert_eq!(browser.get("").await.path, "/sign-in");
}

#[tokio::test]
async fn guessing_is_stopped_for_a_while_even_when_the_guesses_come_at_once() {
    let world = World::new().await;
    Browser::operator(&world).await;
    let browser = Browser::new(&world.base);
    let guesses = futures_util::future::join_all((0..9).map(|_| browser.sign_in(OWNER, OTHER_PASSWORD))).await;
    assert_eq!(guesses.iter().filter(|seen| seen.status == 422).count(), 5);
    browser.sign_in(OWNER, PASSWORD).await.says(409, "too many tries");
    world.skip(seconds(16 * 60));
    browser.sign_in(OWNER, PASSWORD).await.says(200, "Overview");
}

async fn reset_link(world: &World, email: &str) -> String {
    let before = world.relay.copies_to(email).len();
    Browser::new(&world.base).submit("/forgot", "/forgot", &[("email", email)]).await.says(200, "getting a link");
    let is_reset = |copy: &Copy| copy.subject().contains("Reset");
    let copy =
        eventually("the reset", async || world.relay.copies_to(email).into_iter().skip(before).find(is_reset)).await;
    assert_eq!(link_in(&copy.text()), link_in(&copy.html()));
    link_in(&copy.html())
}

async fn choose_password(world: &World, link: &str) -> (Browser, Seen) {
    let browser = Browser::new(&world.base);
    let seen = browser.submit(link, link, &[("password", OTHER_PASSWORD)]).await;
    (browser, seen)
}

#[tokio::test]
async fn a_reset_link_reaches_only_its_inbox_and_works_once() {
    let world = World::new().await;
    let old = Browser::operator(&world).await;
    old.submit("/forgot", "/forgot", &[("email", "nobody@example.com")]).await.says(200, "getting a link");
    let stale = reset_link(&world, OWNER).await;
    world.skip(seconds(3601));
    old.get(&stale).await.says(404, "no longer works");

    let link = reset_link(&world, OWNER).await;
    let messages = world.all("/messages").await;
    assert_eq!(messages.len(), 2);
    let logged = format!("/messages/{}", text(&messages[0]["external_id"]));
    assert_lacks(&world.wait(&logged, "status", "sent").await.to_string(), &link);
    world.press(&logged, "resend").await.ok();
    assert_lacks(&eventually("the copy", async || world.relay.copies_to(OWNER).get(2).cloned()).await.html(), &link);

    old.get(&link).await.says(200, OWNER);
    choose_password(&world, &link).await.1.says(200, "Overview");
    assert_eq!(old.get("").await.path, "/sign-in");
    assert_eq!(choose_password(&world, &link).await.1.status, 404);
    old.sign_in(OWNER, PASSWORD).await.says(422, "not right");
    old.sign_in(OWNER, OTHER_PASSWORD).await.says(200, "Overview");
}

#[tokio::test]
async fn a_second_factor_is_needed_even_after_a_reset_and_each_code_works_once() {
    let world = World::new().await;
    let operator = Browser::operator(&world).await;
    let browser = operator.member(&world, "ana@example.com", "editor").await;
    let page = "/me/second-factor";
    let secret = browser.get(page).await.html.split("<pre>").nth(1).unwrap().split('<').next().unwrap().to_string();
    let app = totp_rs::Builder::new().with_secret(totp_rs::Secret::try_from_base32(&secret).unwrap()).build().unwrap();
    let code = || app.generate(world.clock.now().seconds() as u64).to_string();
    let enable = async |code: &str| {
        browser.submit(page, page, &[("secret", &secret), ("code", code), ("current_password", PASSWORD)]).await
    };
    assert_has(&enable("12345").await.says(422, "not right").html, &secret);
    let used = code();
    let recovery = enable(&used).await.revealed();
    assert_eq!(recovery.lines().count(), 10);

    let attempt = async |code: &str| {
        let browser = Browser::new(&world.base);
        assert_eq!(browser.sign_in("ana@example.com", PASSWORD).await.path, "/code");
        assert_eq!(browser.get("/me").await.path, "/sign-in");
        browser.submit("/code", "/code", &[("code", code)]).await
    };
    attempt(&used).await.says(422, "has been used");
    world.skip(seconds(60));
    attempt(&code()).await.says(200, "Overview");
    attempt(recovery.lines().next().unwrap()).await.says(200, "Overview");
    attempt(recovery.lines().next().unwrap()).await.says(422, "has been used");
    browser.get("/me").await.says(200, "9 recovery codes");

    let (guesser, seen) = choose_password(&world, &reset_link(&world, "ana@example.com").await).await;
    assert_eq!(seen.path, "/code");
    for status in [422, 422, 422, 409] {
        assert_eq!(guesser.submit("/code", "/code", &[("code", "1")]).await.status, status);
    }
    let rescue =
        operator.submit("/organisations", "/organisations/rescue", &[("email", "ana@example.com")]).await.revealed();
    choose_password(&world, &link_in(&rescue)).await.1.says(200, "Overview");
}

#[tokio::test]
async fn changing_the_password_needs_the_old_one_and_signs_other_browsers_out() {
    let world = World::new().await;
    let (here, there) = (Browser::operator(&world).await, Browser::new(&world.base));
    there.sign_in(OWNER, PASSWORD).await;
    let change = async |current| {
        here.submit("/me", "/me/password", &[("current_password", current), ("password", OTHER_PASSWORD)]).await
    };
    change("a guess").await.says(422, "Current password: is not right");
    change(PASSWORD).await.says(200, "Your password is changed");
    assert_eq!(there.get("").await.path, "/sign-in");
}

#[tokio::test]
async fn an_invitation_never_opens_someone_who_exists_and_a_squatter_gains_nothing() {
    let world = World::new().await;
    let operator = Browser::operator(&world).await;
    let rival = operator.tenant(&world, "rival").await;
    let invite = async |by: &Browser, email: &str| {
        link_in(&by.submit("/members", "/members", &[("email", email), ("role", "viewer")]).await.revealed())
    };

    let link = invite(&rival, OWNER).await;
    assert_eq!(choose_password(&world, &link).await.1.path, "/sign-in");
    rival.submit(&link, &link, &[]).await.says(403, "This invitation is for owner@example.com");
    operator.submit(&link, &link, &[]).await.says(200, "rival Viewer");
    assert_eq!(operator.get("/health").await.status, 403);
    // A form from a tab that still shows the other organisation.
    operator
        .submit("/newsletters", "/newsletters", &[("_organisation", "1")])
        .await
        .says(409, "switched to another organisation");
    operator.submit("", "/me/organisation", &[("organisation:number", "1")]).await.says(200, "Test Owner");
    rival.submit("", "/me/organisation", &[("organisation:number", "1")]).await.says(404, "no such organisation");

    let squatter = Browser::join(&world, &invite(&rival, "new@example.com").await).await;
    invite(&operator, "new@example.com").await;
    squatter.submit("", "/me/organisation", &[("organisation:number", "1")]).await.says(404, "no such organisation");
    let mailed = link_in(&world.relay.mail("new@example.com", "Join Test").await.html());
    let (newcomer, _) = choose_password(&world, &reset_link(&world, "new@example.com").await).await;
    newcomer.submit(&mailed, &mailed, &[]).await.says(200, "Test Viewer");
    assert_eq!(squatter.get("").await.path, "/sign-in");
}

#[tokio::test]
async fn a_change_of_role_or_a_removal_holds_at_once() {
    let world = World::new().await;
    let operator = Browser::operator(&world).await;
    let editor = operator.member(&world, "ana@example.com", "editor").await;
    assert_eq!(editor.get("/messages/new").await.status, 200);
    operator.submit("/members", "/members/2", &[("role", "viewer")]).await.says(200, "now has the role viewer");
    assert_eq!(editor.get("/messages/new").await.status, 403);
    operator.submit("/members", "/members/2/remove", &[]).await.says(200, "removed");
    editor.get("/messages").await.says(403, "not a member of any organisation");
    operator.submit("/members", "/members/1/remove", &[]).await.says(409, "last owner");
}

#[tokio::test]
async fn mailed_links_are_capped() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    world.post("/members", json!({"email": "ana@example.com", "role": "viewer"})).await;
    for (action, most) in [("/forgot", 3), ("/members/2/invite", 50)] {
        for number in 0..=most {
            let seen = browser.submit("/members", action, &[("email", OWNER)]).await;
            assert_eq!(seen.status, if number < most { 200 } else { 409 }, "{action}");
        }
    }
}

#[tokio::test]
async fn a_waiting_invitation_is_withdrawn_when_it_is_replaced_or_accepted_or_its_member_is_removed() {
    let world = World::with("paused = true", json!({})).await;
    let browser = Browser::operator(&world).await;
    browser.submit("/members", "/members", &[("email", "new@example.com"), ("role", "viewer")]).await;
    let link = browser.submit("/members", "/members/2/invite", &[]).await.revealed();
    let statuses =
        async || -> Value { world.all("/messages").await.iter().map(|mail| mail["status"].clone()).collect() };
    assert_eq!(statuses().await, json!(["in-queue", "cancelled"]));
    Browser::join(&world, &link).await;
    assert_eq!(statuses().await, json!(["cancelled", "cancelled"]));

    browser.submit("/members", "/members", &[("email", "wrong@example.com"), ("role", "viewer")]).await;
    assert_eq!(statuses().await[0], "in-queue");
    world.try_delete("/members/3").await.ok();
    assert_eq!(statuses().await[0], "cancelled");
}
