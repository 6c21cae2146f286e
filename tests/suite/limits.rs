//! Limits, and bodies whose length is not known in advance.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// Posts `body` in chunks. It ends only if `ends`, and otherwise the answer has to come without that.
async fn in_chunks(world: &World, path: &str, body: &[u8], size: usize, ends: bool) -> String {
    let mut socket = tokio::net::TcpStream::connect(world.settings.listen).await.unwrap();
    let head = format!("POST /api/v1{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n", world.key);
    let mut request = format!("{head}Connection: close\r\nTransfer-Encoding: chunked\r\n").into_bytes();
    for chunk in body.chunks(size).chain(ends.then_some(&[][..])) {
        request.extend(format!("\r\n{:x}\r\n", chunk.len()).bytes());
        request.extend_from_slice(chunk);
    }
    request.extend(if ends { &b"\r\n"[..] } else { b"" });
    socket.write_all(&request).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn a_body_may_come_in_chunks_and_is_refused_as_soon_as_it_passes_its_limit() {
    let world = World::new().await;
    let message = receipt(json!({"subject": "Účet"})).to_string();
    assert_has(&in_chunks(&world, "/messages", message.as_bytes(), 1, true).await, "202 Accepted");
    world.relay.mail("r1@example.org", "Účet").await;

    let (imports, file) =
        (format!("{}/imports", world.newsletter(0).await), format!("email\n{}", readers(9).join("\n")));
    assert_has(&in_chunks(&world, &imports, file.as_bytes(), 7, true).await, "202 Accepted");
    assert_eq!(world.wait("/imports/1", "status", "done").await["created"], 9);

    let mut image = b"GIF89a".to_vec();
    image.resize((10 << 20) + 1, 0);
    let refusal = in_chunks(&world, "/images", &image, 1 << 20, false).await;
    assert!(refusal.starts_with("HTTP/1.1 413") && refusal.contains("10 MB"), "{refusal}");
    assert_eq!(world.database.count_rows("images").await, 0);
}

#[tokio::test]
async fn a_client_that_writes_all_before_it_reads_hears_why_it_was_refused() {
    let world = World::new().await;
    for (key, megabytes, reason) in [("wrong", 30, "a valid API key"), (&world.key, 70, "may have 40 MB")] {
        let mut socket = tokio::net::TcpStream::connect(world.settings.listen).await.unwrap();
        let head = format!("POST /api/v1/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n");
        socket.write_all(format!("{head}Content-Length: {}\r\n\r\n", megabytes << 20).as_bytes()).await.unwrap();
        socket.write_all(&vec![b' '; megabytes << 20]).await.unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        assert_has(&answer, reason);
    }
}

#[tokio::test]
async fn a_template_may_have_2_mb() {
    let world = World::new().await;
    let template = json!({"name": "long", "subject": "S", "html": "x".repeat((2 << 20) + 1)});
    world.try_post("/templates", template).await.invalid("html", "2 MB");
    world.try_get("/templates/long").await.refused(404, "no such");
}

#[tokio::test]
async fn a_submitted_message_may_have_50_recipients() {
    let world = World::with("smtp_listen = '127.0.0.1:0'", json!({})).await;
    let mut smtp = Smtp::logged_in(&world, &world.key).await;
    smtp.say(&format!("MAIL FROM:<{SENDER}>")).await;
    for (number, reader) in readers(51).iter().enumerate() {
        let reply = if number < 50 { "250" } else { "452 4.5.3 Too many recipients: a message may have 50" };
        assert_has(&smtp.say(&format!("RCPT TO:<{reader}>")).await, reply);
    }
}
