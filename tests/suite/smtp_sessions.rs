//! The SMTP client against servers of different habits.

use crate::support::*;

/// A world whose account is at `url`, in which ADDRESS stands for a relay with this set-up.
async fn world(setup: Setup, url: &str, trust_relay: bool, settings: &str) -> World {
    let relay = Relay::start(setup).await;
    let trust =
        if trust_relay { format!("tls_ca_file = '{}'\n", relay.certificate.path().display()) } else { String::new() };
    let mut world = World::without_account(&(trust + settings), relay).await;
    world.account = world.account(&url.replace("ADDRESS", &world.relay.address.to_string()), json!({})).await;
    world
}

async fn assert_sends(world: &World) {
    let issue = world.send(&world.newsletter(3).await).await;
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 3)]);
    world.relay.assert_once_each(&readers(3));
}

/// Sends, checks that the account pauses with nobody blamed, and returns the reason and the issue.
async fn pause(world: &World) -> (String, String) {
    let issue = world.send(&world.newsletter(3).await).await;
    let reason = text(&world.wait(&world.account, "state", "paused").await["reason"]).into();
    assert_counts(&world.get(&issue).await, &[("waiting", 3)]);
    (reason, issue)
}

#[tokio::test]
async fn starttls_then_login_with_prompts_of_any_wording() {
    let setup = Setup { tls: Tls::Start, auth: Some(["LOGIN", "app@example.com", "p/w#rd"]), ..Setup::default() };
    let world = world(setup, "smtp://app%40example.com:p%2Fw%23rd@ADDRESS", true, "").await;
    assert_sends(&world).await;
    assert!(world.relay.copies().iter().all(|copy| copy.secure));
}

#[tokio::test]
async fn implicit_tls_then_plain() {
    let setup = Setup { tls: Tls::Implicit, auth: Some(["PLAIN", "app", "secret"]), ..Setup::default() };
    assert_sends(&world(setup, "smtps://app:secret@ADDRESS", true, "").await).await;
}

#[tokio::test]
async fn nothing_goes_to_a_server_whose_certificate_is_not_trusted() {
    let setup = Setup { tls: Tls::Start, auth: Some(["PLAIN", "app", "secret"]), ..Setup::default() };
    let other = Relay::start(Setup::default()).await;
    let trust = format!("tls_ca_file = '{}'", other.certificate.path().display());
    let world = world(setup, "smtp://app:secret@ADDRESS", false, &trust).await;
    assert_has(&pause(&world).await.0, "certificate");
    assert_eq!(world.relay.count(At::Auth, ""), 0);
}

#[tokio::test]
async fn nothing_goes_in_the_clear_unless_the_account_says_so() {
    let world = world(
        Setup { auth: Some(["PLAIN", "app", "secret"]), ..Setup::default() },
        "smtp://app:secret@ADDRESS",
        true,
        "",
    )
    .await;
    assert_has(&pause(&world).await.0, "does not offer STARTTLS");
    assert_eq!(world.relay.count(At::Auth, ""), 0);
}

#[tokio::test]
async fn a_server_without_pipelining_gets_one_command_at_a_time() {
    let world = world(Setup { extensions: &[], ..Setup::default() }, "smtp://ADDRESS?tls=none", false, "").await;
    world.relay.on(At::Rcpt, Some("r9@example.org"), || "550 5.1.1 no such user".into());
    let issue = world.send(&world.newsletter(200).await).await;
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 199), ("failed", 1)]);
    assert_eq!(world.relay.record().dots_with_next, 0);
}

#[tokio::test]
async fn silence_is_a_timeout_that_names_its_stage() {
    for (step, stage) in [(At::Greeting, "at the greeting"), (At::Mail, "at MAIL FROM")] {
        let world = World::with("connect_timeout = '1s'\ncommand_timeout = '1s'", json!({})).await;
        world.relay.on(step, None, || Act::Hold);
        let (reason, issue) = pause(&world).await;
        assert_has(&reason, &format!("timed out after 1s ({stage})"));

        world.relay.behave();
        assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 3)]);
    }
}

#[tokio::test]
async fn the_answer_to_the_dot_may_take_longer_than_any_command() {
    let world = World::with("command_timeout = '1s'", json!({})).await;
    world.relay.script(|at, to| match (at, to) {
        (At::Dot, "r1@example.org") | (At::Rcpt, "r2@example.org") => Act::Hold,
        _ => Act::Usual,
    });
    let first = world.send(&world.newsletter(1).await).await;
    world.relay.has(1).await;
    // A command that began after the dot has timed out, while the dot is still being waited for.
    let later = world.newsletter(0).await;
    world.import(&later, "email\nr2@example.org").await;
    world.send(&later).await;
    world.wait(&world.account, "state", "paused").await;

    world.relay.behave();
    assert_counts(&world.closed(&first, "sent").await, &[("sent", 1)]);
}

#[tokio::test]
async fn a_refused_greeting_name_is_shown_and_can_be_set() {
    let picky = |at, name: &str| {
        if at == At::Ehlo && !name.contains('.') { "421 4.7.0 name not accepted".into() } else { Act::Usual }
    };
    let world = World::with("ehlo_name = 'box1'", json!({})).await;
    world.relay.script(picky);
    assert_eq!(pause(&world).await.0, "421 4.7.0 name not accepted");

    let world = World::with("ehlo_name = 'mail.example.com'", json!({})).await;
    world.relay.script(picky);
    assert_sends(&world).await;
}

#[tokio::test]
async fn a_connection_that_the_provider_closes_is_replaced_silently() {
    let closings: [(At, fn() -> Act); 2] =
        [(At::Dot, || Act::ThenClose), (At::Mail, || "451 4.4.2 Timeout waiting for data from client.".into())];
    for (step, close) in closings {
        let world = World::serial().await;
        let mut used = false;
        world.relay.script(move |at, _| {
            used = at == At::Dot || (used && at != At::Greeting);
            if at == step && used { close() } else { Act::Usual }
        });
        let issue = world.send(&world.newsletter(5).await).await;

        assert_counts(&world.closed(&issue, "sent").await, &[("sent", 5)]);
        let recipients = world.all(&format!("{issue}/recipients")).await;
        assert!(recipients.iter().all(|recipient| recipient["attempts"].as_array().unwrap().len() == 1));
        world.relay.assert_once_each(&readers(5));
    }
}

#[tokio::test]
async fn international_addresses_go_as_far_as_the_server_allows() {
    let csv = "email\nana@bücher.example\nANA@xn--bcher-kva.example\nzoë@example.com\n";
    for (extensions, sent) in [(&["PIPELINING"][..], 1), (&["PIPELINING", "SMTPUTF8", "8BITMIME"], 2)] {
        let world = world(Setup { extensions, ..Setup::default() }, "smtp://ADDRESS?tls=none", false, "").await;
        let newsletter = world.newsletter(0).await;
        assert_eq!(world.import(&newsletter, csv).await["duplicates"], 1);
        let issue = world.send(&newsletter).await;

        assert_counts(&world.closed(&issue, "sent").await, &[("sent", sent), ("failed", 2 - sent)]);
        assert_has(
            &world.relay.copies_to("ana@xn--bcher-kva.example")[0].header("To").unwrap(),
            "ana@xn--bcher-kva.example",
        );
        if sent == 1 {
            assert_has(text(&world.recipient(&issue, "zoë@example.com").await["note"]), "SMTPUTF8");
        }
    }
}
