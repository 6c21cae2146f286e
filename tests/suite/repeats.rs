//! Idempotency keys at every door.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn a_batch_an_event_and_a_submission_are_made_once_even_across_a_restart() {
    let mut world = World::with("smtp_listen = '127.0.0.1:0'", json!({})).await;
    let post = async |api: &Api, path: &str, body: Value| {
        Answer::to(api.request(Method::POST, path).header("Idempotency-Key", path).json(&body)).await
    };
    post(&world, "/events", json!({"type": "invoice.sent"})).await.invalid("to", "missing");
    let mut answers = Vec::new();
    for day in [1, 2] {
        let batch = json!([receipt(json!({})), receipt(json!({"to": "r2@example.org"}))]);
        let event = json!({"type": "workflow.escalated", "to": "r3@example.org", "data": {"title": "T"}});
        let mail = format!(
            "Date: {day} Mar 2027 09:00 +0000\r\nX-Postrider-Idempotency-Key: 7\r\nX-Postrider-Priority: 3\r\n\r\nHi"
        );
        answers.push((
            post(&world, "/messages/batch", batch).await.ok(),
            post(&world, "/events", event).await.ok(),
            Smtp::logged_in(&world, &world.key).await.send(SENDER, &["r4@example.org"], &mail).await,
        ));
        world.relay.has(4).await;
        world.stop().await;
        world.start().await;
    }
    assert_eq!(answers[0], answers[1]);
    post(&world, "/messages/batch", json!([receipt(json!({}))])).await.refused(409, "another request");
    let messages = world.all("/messages").await;
    assert_eq!((messages.len(), &messages[0]["priority"]), (4, &json!(3)));
    assert_eq!(world.relay.copies_to("r4@example.org")[0].header("X-Postrider-Idempotency-Key"), None);
}
