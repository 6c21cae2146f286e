//! Damages good input at random, and feeds it to each parser that is our own through the door that users
//! reach it by. It is seeded; `FUZZ=100 cargo test fuzzing` runs a hundred times as long.
//!
//! Whatever the input, there must be an answer, and it must not be a fault of the server's.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use postrider::mail::{Format, Source, bounce, render};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const ODDITIES: [&[u8]; 24] = [
    b"\r\n",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\xc3",
    "é".as_bytes(),
    "İ".as_bytes(),
    "\u{2028}".as_bytes(),
    b"-",
    b"--",
    b".",
    b"\"",
    b"<",
    b">",
    b"@",
    b"=?utf-8?q?",
    b"{{",
    b"}}",
    b"%",
    b"99999999999999999999",
    b" ",
    b";",
    b":",
];

/// Panics in the server's tasks, which would otherwise show only as a closed connection.
static PANICS: AtomicUsize = AtomicUsize::new(0);

fn damaged(samples: &[impl AsRef<[u8]>], count: u64) -> impl Iterator<Item = Vec<u8>> {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(
                usize::from(panic.location().is_none_or(|at| !at.file().starts_with("tests"))),
                Ordering::Relaxed,
            );
            usual(panic);
        }));
    });
    (0..rounds(count)).map(move |seed| {
        assert_eq!(PANICS.load(Ordering::Relaxed), 0, "at or before the seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = samples[random.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..random.u8(1..6) {
            let start = random.usize(..=bytes.len());
            let span = start..bytes.len().min(start + random.usize(..12));
            let other = samples[random.usize(..samples.len())].as_ref();
            let replacement = match random.u8(..6) {
                0 => Vec::new(),
                1 => vec![random.u8(..)],
                2 => bytes[span.clone()].repeat(random.usize(2..300)),
                3 => other[random.usize(..other.len())..].iter().take(random.usize(..80)).copied().collect(),
                _ => ODDITIES[random.usize(..ODDITIES.len())].into(),
            };
            bytes.splice(if random.bool() { span } else { start..start }, replacement);
        }
        bytes
    })
}

/// Says all of `bytes`, and reads until the other end hangs up.
async fn blurt(mut socket: TcpStream, bytes: &[u8]) -> String {
    let (mut heard, _) = (Vec::new(), socket.write_all(bytes).await);
    let _ = socket.shutdown().await;
    let _ = tokio::time::timeout(seconds(40), socket.read_to_end(&mut heard)).await.expect("the server hangs");
    String::from_utf8_lossy(&heard).into()
}

#[tokio::test]
async fn smtp_replies() {
    let (world, listener) = (World::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    world
        .patch(&world.account, json!({"url": format!("smtp://app:pw@{}?tls=none", listener.local_addr().unwrap())}))
        .await;
    let samples = [
        "220 hi\r\n250-a\r\n250-PIPELINING\r\n250 AUTH PLAIN\r\n235 pw ok\r\n250 ok\r\n550-5.1.1 <a@b.example> no\r\n550 5.1.1 user\r\n503 no\r\n",
        "220 hi\r\n250-a\r\n250 AUTH=LOGIN\r\n334 a\r\n334 b\r\n235 ok\r\n250 ok\r\n250 ok\r\n354 go\r\n250 queued as x\r\n221 bye\r\n",
    ];
    for replies in damaged(&samples, 150) {
        let test = world.request(reqwest::Method::POST, "/accounts/1/test").json(&json!({"to": "a@b.example"}));
        let (answer, _) =
            tokio::join!(Answer::to(test), async { blurt(listener.accept().await.unwrap().0, &replies).await });
        let trial = answer.ok();
        assert!(trial["ok"] == true || !text(&trial["error"]).contains(char::is_control), "{trial}");
    }
}

#[tokio::test]
async fn smtp_input() {
    let world = World::with("smtp_listen = '127.0.0.1:0'", json!({"return_path": "b@example.com"})).await;
    let login =
        format!("EHLO a\r\nAUTH PLAIN {}\r\n", encodify::base64::STANDARD.encode(format!("\0u\0{}", world.key)));
    let mail = "DATA\r\nFrom: =?utf-8?q?=C3=A9?= <a@example.com>\r\nTo: b@example.com,\r\n c@example.org\r\nX-Postrider-Tag: t\r\n\r\n..a\r\n.\r\nQUIT\r\n";
    let samples = [
        format!("MAIL FROM:<a@example.com> SIZE=9\r\nRCPT TO:<c@example.org>\r\n{mail}"),
        format!("AUTH LOGIN\r\ndQ==\r\n*\r\nHELO a\r\nMAIL FROM:<>\r\nRCPT TO:<b@example.com>\r\n{mail}"),
    ];
    for (input, greeting) in damaged(&samples, 300).zip([login.as_str(), "EHLO a\r\n"].iter().cycle()) {
        let said = blurt(
            TcpStream::connect(world.settings.smtp_listen.unwrap()).await.unwrap(),
            &[greeting.as_bytes(), &input].concat(),
        )
        .await;
        assert!(
            said.lines().all(|line| line.starts_with(['2', '3', '5']) || line.starts_with("421")),
            "{input:?}: {said}"
        );
    }
    until("the queue to empty", async || world.get("/stats").await["waiting"] == 0).await;
    assert!(world.all("/messages?status=preparing-error").await.is_empty());
}

#[test]
fn bounces() {
    let samples = [
        "From: MAILER-DAEMON@example.org\nContent-Type: multipart/report; boundary=b\n\n--b\n\nSorry\n--b\nContent-Type: message/delivery-status\n\n\
         Final-Recipient: rfc822; a@example.org\nAction: failed\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 5.1.1 no\n user\n\n\
         --b\nContent-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\nMessage-ID: <1@example.com>\nTo: a=40example.org\n\nHi\n--b--",
        "From: postmaster@example.org\nSubject: =?iso-2022-jp?B?GyRCJUslYyE8JXMbKEI=?= Undeliverable\nContent-Type: text/html; charset=koi8-r\n\n\
         <p>a@example.org:<br>host said: 550 user unknown (in reply to RCPT TO command)</p>\n--- Below is a copy of the message.\n\nReturn-Path: <b@example.com>\n",
        "Content-Type: multipart/report; boundary=\"b\"\n\n--b\nContent-Type: message/feedback-report\n\nFeedback-Type: abuse\nOriginal-Rcpt-To: <a@example.org>\n--b--",
        "From: no-reply@sns.amazonaws.com\n\n{\"notificationType\":\"Bounce\",\"bounce\":{\"bounceType\":\"Permanent\",\"bouncedRecipients\":[{\"emailAddress\":\"a@example.org\"}]}}",
    ];
    for mail in damaged(&samples, 2000) {
        let report = bounce::read(&mail);
        let is_dead =
            |finding: &bounce::Finding| finding.outcome == bounce::Outcome::Failed(bounce::Cause::NoSuchAddress);
        assert_eq!(report.kind == bounce::Kind::Hard, report.findings.iter().any(is_dead), "{mail:?}");
    }
}

#[tokio::test]
async fn tracking_codes() {
    let world = World::new().await;
    let copy = world.copy(r#"<a href="https://example.com/">Link</a>"#).await;
    let genuine =
        [&copy.attributes("href")[0], &copy.attributes("src")[0]].map(|url| url.split('/').nth(4).unwrap().to_string());
    let samples = [&genuine[0], copy.unsubscribe_url().rsplit('/').next().unwrap(), "m1-1-00"].map(String::from);
    for code in
        damaged(&samples, 200).filter(|code| code.len() < 5000 && samples.iter().all(|known| known.as_bytes() != code))
    {
        let code = percent_encoding::percent_encode(&code, percent_encoding::NON_ALPHANUMERIC);
        for path in [format!("c/{code}/1"), format!("o/{code}"), format!("u/{code}")] {
            assert_eq!(Answer::to(world.http.get(format!("{}/{path}", world.base))).await.status, 404, "{path}");
        }
    }
}

#[tokio::test]
async fn imports() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    let samples = [
        "Email;Name;Joined;Status;Tags\r\na@example.org;\"Lind; Ana\";01.02.2024 10:00;active;a,b\r\nb@bücher.example;;45000;cleaned;\r\n",
        "\u{feff}A title\n\nemail,attributes,unsubscribed_at,language\nAna <a@example.org>,\"{\"\"a\"\":1}\",\"Feb 3, 2024 9:00 PM\",cs_CZ\n",
        "a@example.org\tAna\nb@example.org\t'=1\n",
    ];
    for file in damaged(&samples, 120) {
        let import = world.import(&newsletter, file.clone()).await;
        let rows: u64 =
            ["created", "updated", "duplicates", "rejected"].iter().map(|name| import[name].as_u64().unwrap()).sum();
        assert!(import["status"] == "failed" && rows == 0 || import["total"] == rows, "{file:?}: {import}");
    }
}

#[tokio::test]
async fn slots() {
    let samples = [
        "# Hi {{ first_name | default(\"you\") }}\n\n[{{ name }}](https://example.com/?a={{ town }}&b) {% raw %}{{ x }}{% endraw %} {# no #}",
        "<style>a{color:red}@media x{a{b:c}}</style><a href=\"{{ site }}\" title='{{ name }}'>{{ unsubscribe_url }}</a><!--[if mso]><a href=\"https://e.example/{{ name }}\"><![endif]-->",
    ];
    for (source, format) in damaged(&samples, 300).zip([Format::Markdown, Format::Html].into_iter().cycle()) {
        let source = String::from_utf8_lossy(&source).into_owned();
        let whole = Source {
            branding: Default::default(),
            subject: "S".into(),
            preheader: None,
            format,
            source: source.clone(),
        };
        match render(whole, None).await {
            Ok(rendition) => assert_lacks(&rendition.html.fill(&"<injected>".to_string()), "<injected>"),
            Err(error) => assert!(error.to_string().starts_with(format.field()), "{source:?}: {error}"),
        }
    }
}

#[tokio::test]
async fn a_name_at_its_limit_is_still_read_after_it_has_been_stored_in_quotes() {
    let (world, name) = (World::new().await, format!("Lind, {}", "\\".repeat(194)));
    let message = world.message(json!({"to": format!("{name} <r1@example.org>")})).await;
    assert_has(text(&world.wait(&message, "status", "sent").await["to"][0]), "Lind, ");
    assert_eq!(world.all("/messages").await.len(), 1);
}
