//! Clients that are slow, idle or behind a proxy, and what probes and Prometheus get.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// Writes `start` and then `drip` again and again, and returns all that the server says before it hangs up.
async fn dawdle(address: std::net::SocketAddr, start: &str, drip: &str) -> String {
    let (mut reading, mut writing) = TcpStream::connect(address).await.unwrap().into_split();
    let (start, drip) = (start.to_string(), drip.to_string());
    let dripping = tokio::spawn(async move {
        writing.write_all(start.as_bytes()).await.unwrap();
        while writing.write_all(drip.as_bytes()).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    });
    let mut said = Vec::new();
    let _ = tokio::time::timeout(seconds(40), reading.read_to_end(&mut said)).await.expect("the server should hang up");
    dripping.abort();
    String::from_utf8_lossy(&said).into()
}

#[tokio::test]
async fn slow_and_idle_clients_are_sent_away() {
    let world = World::without_account(
        "client_timeout = '200ms'\nsmtp_listen = '127.0.0.1:0'",
        Relay::start(Setup::default()).await,
    )
    .await;
    let (http, smtp) = (world.settings.listen, world.settings.smtp_listen.unwrap());
    let post = format!(
        "POST /api/v1/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: 9999\r\n\r\n",
        world.key
    );
    let cases = [
        (http, "", "", ""),
        (http, "GET /livez HTTP/1.1\r\nHost: x\r\n\r\n", "", "200 OK"),
        (http, "GET /livez HTTP/1.1\r\nX-Slow: ", "a", ""),
        (http, &post, " ", "too slowly"),
        (smtp, "", "", "421 4.4.2 Idle"),
        (smtp, "EHLO a\r\n", "NOOP\r\n", "421 4.4.2 Connected for too long"),
    ];
    let checks = cases
        .map(async |(address, start, drip, last_words)| assert_has(&dawdle(address, start, drip).await, last_words));
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
async fn metrics_name_nobody_without_an_operators_key_and_strangers_get_none() {
    let world = World::new().await;
    world.wait(&world.message(json!({})).await, "status", "sent").await;
    let get = |forwarded: &str| world.http.get(format!("{}/metrics", world.base)).header("X-Forwarded-For", forwarded);
    let totals = Answer::to(get("10.0.0.5")).await.ok();
    for line in [
        "postrider_messages_accepted_total 1",
        "postrider_attempts_total{verdict=\"accepted\"} 1",
        "postrider_database_up 1",
    ] {
        assert_has(text(&totals), line);
    }
    assert_lacks(text(&totals), "organisation=");
    assert_has(text(&Answer::to(get("203.0.113.9").bearer_auth(&world.key)).await.ok()), "organisation=\"1\"");

    let shop = world.organisation("shop", "full").await;
    assert_eq!(Answer::to(get("10.0.0.5").bearer_auth(&shop.key)).await.status, 403);
    assert_eq!(Answer::to(get("10.0.0.5, 203.0.113.9")).await.status, 401, "the first was written by the client");

    for rule in include_str!("../../docs/alerts.yml").lines().filter(|line| line.contains("expr:")) {
        let name =
            rule[rule.find("postrider_").unwrap()..].split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
        assert_has(text(&totals), &format!("# TYPE {} ", name.trim_end_matches("_total")));
    }
}

#[tokio::test]
async fn a_client_is_the_last_address_that_no_trusted_proxy_has() {
    for (proxies, status) in [("127.0.0.1, 198.51.100.0/24", 200), ("127.0.0.1", 401)] {
        let world = World::with(&format!("trusted_proxies = '{proxies}'"), json!({})).await;
        let through_two = world
            .http
            .get(format!("{}/metrics", world.base))
            .header("X-Forwarded-For", "203.0.113.9, 10.0.0.5, 198.51.100.7:4000");
        assert_eq!(Answer::to(through_two).await.status, status);
    }
}

#[tokio::test]
async fn a_proxy_that_names_no_client_does_not_open_the_metrics() {
    let world = World::with("public_url = 'https://mail.example.com'", json!({})).await;
    let get = || world.http.get(format!("http://{}/metrics", world.settings.listen));
    assert_eq!(Answer::to(get()).await.status, 200);
    assert_eq!(Answer::to(get().header("Host", "mail.example.com")).await.status, 401);
    assert_eq!(Answer::to(get().version(reqwest::Version::HTTP_10)).await.status, 401);
}

#[tokio::test]
async fn stalled_uploads_keep_nobody_else_waiting() {
    let (world, mut stalled) = (World::new().await, Vec::new());
    for _ in 0..8 {
        let mut socket = TcpStream::connect(world.settings.listen).await.unwrap();
        let head = format!("POST /api/v1/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n", world.key);
        socket.write_all(format!("{head}Transfer-Encoding: chunked\r\n\r\n1\r\n{{\r\n").as_bytes()).await.unwrap();
        stalled.push(socket);
    }
    let file = json!([{"filename": "a.bin", "content": "AAEC".repeat(800_000)}]);
    world.message(json!({"attachments": file, "ready": false})).await;
    let is_waiting = |socket: &TcpStream| socket.try_read(&mut [0]).is_err();
    assert!(stalled.iter().all(is_waiting), "it was taken only once they had been given up");
}
