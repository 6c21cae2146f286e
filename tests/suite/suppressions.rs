//! Repeated soft bounces, and the suppression list as a file.

use reqwest::Method;

use crate::support::*;

const DAY: u64 = 24 * 3600;

#[tokio::test]
async fn five_full_mailboxes_in_a_row_over_two_weeks_suppress_in_whatever_order_they_are_heard() {
    let world = World::new().await;
    let poster = Poster::new(&world, "postmark").await;
    let newsletter = world.newsletter(4).await;
    for _ in 0..6 {
        world.closed(&world.send(&newsletter).await, "sent").await;
        world.skip(seconds(4 * DAY));
    }
    // Five in a row; five with one between that got through; only four; and six that say nothing of the mailbox.
    let bounces: [(&[usize], Told); 4] = [
        (&[5, 1, 4, 2, 3], Told::Full),
        (&[0, 1, 3, 4, 5], Told::Full),
        (&[2, 3, 4, 5], Told::Full),
        (&[0, 1, 2, 3, 4, 5], Told::Blocked),
    ];
    for (reader, (sends, told)) in readers(4).iter().zip(bounces) {
        for send in sends {
            poster.tell(&world.relay.copies_to(reader)[*send], told).await;
        }
    }
    let entries = world.all("/suppressions").await;
    assert_eq!(
        Vec::from_iter(entries.iter().map(|entry| [&entry["email"], &entry["reason"]])),
        [["r1@example.org", "soft_bounces"]]
    );
    world.wait(&world.message(json!({})).await, "status", "undeliverable").await;
}

#[tokio::test]
async fn refusals_of_a_full_mailbox_count_too_but_not_within_one_afternoon() {
    let world = World::new().await;
    world.relay.on(At::Rcpt, None, || "552 5.2.2 mailbox full".into());
    for send in 0..7 {
        world.skip(seconds(if send == 6 { 14 * DAY } else { 60 }));
        assert!(world.all("/suppressions").await.is_empty());
        world.wait(&world.message(json!({})).await, "status", "sending-error").await;
    }
    assert_eq!(world.all("/suppressions").await[0]["evidence"], "552 5.2.2 mailbox full");
}

#[tokio::test]
async fn a_list_is_imported_as_it_was_saved_and_exported_so_that_it_imports_again() {
    let world = World::new().await;
    let import = async |api: &Api, query: &str, file: &str| {
        Answer::to(api.request(Method::POST, &format!("/suppressions/import?{query}")).body(file.to_string())).await
    };
    let file = "Blocked addresses\n\nEmailAddress;Reason;Status\nA@example.org;SpamComplaint;\nb@example.org;=550 unknown;5.1.1\nnope;;\na@example.org;complaint;\n";
    let result = import(&world, "reason=hard_bounce", file).await.ok();
    assert_eq!([&result["created"], &result["duplicates"], &result["rejected"]], [2, 1, 1]);
    assert_has(text(&result["rejections"][0]), "line 6: \"nope\" is not");
    import(&world, "", "colour\nred\n").await.invalid("body", "no column");

    let exported = world.get("/suppressions.csv").await;
    assert_has(text(&exported), "b@example.org,hard_bounce,'=550 unknown,false");
    let shop = world.organisation("shop", "full").await;
    import(&shop, "platform=true", text(&exported)).await.refused(403, "operator");
    import(&shop, "", text(&exported)).await.ok();
    let entries = shop.all("/suppressions").await;
    let seen: Vec<_> =
        entries.iter().map(|entry| json!([entry["email"], entry["reason"], entry["evidence"]])).collect();
    assert_eq!(
        seen,
        [json!(["a@example.org", "complaint", null]), json!(["b@example.org", "hard_bounce", "=550 unknown"])]
    );

    let everyones: Vec<_> =
        [entries, world.all("/suppressions").await].concat().iter().map(|entry| entry["id"].clone()).collect();
    assert_eq!(shop.post("/suppressions/lift", json!({"ids": everyones})).await["lifted"], 2);
    assert_eq!(world.all("/suppressions?reason=complaint").await.len(), 1);
}
