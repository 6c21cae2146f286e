//! Bounce mail that comes to the SMTP listener.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

const RETURN_PATH: &str = "bounces@return.example.com";

async fn world() -> World {
    World::with("smtp_listen = '127.0.0.1:0'", json!({"return_path": RETURN_PATH})).await
}

/// Mails the listener as a mail system does, and returns the first refusal or else the last reply.
async fn mail(world: &World, to: &str, mail: &str) -> String {
    let mut socket = BufReader::new(tokio::net::TcpStream::connect(world.settings.smtp_listen.unwrap()).await.unwrap());
    let (mut reply, data) = (String::new(), format!("{}\r\n.", mail.replace('\n', "\r\n")));
    socket.read_line(&mut reply).await.unwrap();
    for line in ["HELO mx.example.org", "MAIL FROM:<>", &format!("RCPT TO:<{to}>"), "DATA", &data] {
        if reply.starts_with(['2', '3']) {
            socket.write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
            reply.clear();
            socket.read_line(&mut reply).await.unwrap();
        }
    }
    reply
}

fn report(kind: &str, fields: &str, original: &str) -> String {
    format!(
        "From: MAILER-DAEMON@mx.example.org\nSubject: Notice\nContent-Type: multipart/report; report-type={kind}; boundary=b\n\n\
         --b\n\nSee below.\n--b\nContent-Type: message/{kind}\n\n{fields}\n\n--b\nContent-Type: text/rfc822-headers\n\n{original}\n--b--"
    )
}

fn dsn(to: &str, action: &str, status: &str, original: &str) -> String {
    let fields = format!(
        "Reporting-MTA: dns; mx.example.org\n\nFinal-Recipient: rfc822; {to}\nAction: {action}\nStatus: {status}"
    );
    report("delivery-status", &fields, original)
}

#[tokio::test]
async fn a_bounce_without_the_original_is_matched_by_its_return_path_and_counts_once() {
    let world = world().await;
    let message = world.message(json!({})).await;
    let copy = world.relay.mail("r1@example.org", "Receipt").await;
    assert!(copy.from.starts_with("bounces+") && copy.from.ends_with("@return.example.com"), "{}", copy.from);
    for _ in 0..2 {
        assert_has(
            &mail(&world, &copy.from.to_uppercase(), &dsn("r1@example.org", "failed", "5.1.1", "")).await,
            "250",
        );
    }
    assert_eq!(world.get(&message).await["recipients"][0]["events"].as_array().unwrap().len(), 1);

    let shop = world.organisation("shop", "full").await;
    world.patch(&world.account, json!({"shared": true})).await;
    world.post("/organisations/2/domains", json!({"name": "example.com", "granted": true})).await;
    assert_counts(&shop.closed(&shop.send(&shop.newsletter(3).await).await, "sent").await, &[("sent", 2)]);
}

#[tokio::test]
async fn a_full_mailbox_a_delay_and_a_holiday_reply_suppress_nobody() {
    let world = world().await;
    let message = world.message(json!({"to": readers(3)})).await;
    world.wait(&message, "status", "sent").await;
    let away = "From: r3@example.org\nAuto-Submitted: auto-replied\nSubject: Away\n\nBack on Monday.".to_string();
    let notices = [dsn("r1@example.org", "failed", "5.2.2", ""), dsn("r2@example.org", "delayed", "4.4.1", ""), away];
    for (reader, notice) in readers(3).iter().zip(notices) {
        assert_has(&mail(&world, &world.relay.copies_to(reader)[0].from, &notice).await, "250");
    }
    let recipients = world.get(&message).await["recipients"].take();
    assert_eq!(
        [0, 1, 2].map(|at| recipients[at]["events"][0]["kind"].as_str()),
        [Some("mailbox_bounce"), Some("delayed"), None]
    );
    assert!(world.all("/suppressions").await.is_empty() && world.all("/unmatched").await.is_empty());
    world.relay.assert_once_each(&readers(3));
}

#[tokio::test]
async fn only_a_holder_of_the_copy_can_speak_of_it() {
    let world = world().await;
    world.patch(&world.account, json!({"shared": true})).await;
    let shop = world.organisation("shop", "full").await;
    world.post("/organisations/2/domains", json!({"name": "example.com", "granted": true})).await;
    shop.wait(&shop.message(json!({})).await, "status", "sent").await;
    let copy = &world.relay.copies()[0];
    let dead = |original: &str| dsn("r1@example.org", "failed", "5.1.1", original);

    for to in ["bounces+1-1-00000000000000000000@return.example.com", "someone@example.org"] {
        assert_has(&mail(&world, to, &dead("")).await, "530");
    }
    // Its sender knows a message's id, and could otherwise bar any address for the whole platform.
    assert_has(
        &mail(&world, RETURN_PATH, &dead(&format!("Message-ID: {}", copy.header("Message-ID").unwrap()))).await,
        "250",
    );
    assert_has(&mail(&world, &copy.from, "Subject: Hm\n\nNothing that a rule could read.").await, "250");
    assert!(world.all("/suppressions").await.is_empty() && shop.all("/unmatched").await.is_empty());
    let kept = world.all("/unmatched").await;
    assert_has(text(&kept[0]["source"]), "Nothing that a rule could read.");
    assert_eq!((kept.len(), text(&kept[1]["recipient"])), (2, "r1@example.org"));

    // A feedback loop writes to the bare address, and quotes the copy's headers.
    let head = copy.raw().split("\r\n\r\n").next().unwrap().replace('\r', "");
    mail(&world, RETURN_PATH, &report("feedback-report", "Feedback-Type: abuse\nVersion: 1", &head)).await;
    assert_eq!(shop.all("/suppressions").await[0]["reason"], "complaint");
    shop.wait(&shop.message(json!({})).await, "status", "sent").await;
    shop.wait(&shop.message(json!({"kind": "marketing"})).await, "status", "skipped").await;
}
