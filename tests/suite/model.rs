//! The ledger against a simple model: whatever the relay does to each attempt, and however often the server
//! restarts meanwhile, every delivery ends as the failure table says.

use std::collections::{HashMap, VecDeque};

use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Does {
    Take,
    CallDead,
    Refuse,
    Defer,
    Throttle,
    /// Keeps the mail, and hangs up instead of saying so.
    LoseTheAnswer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mail {
    Issue,
    AtMostOnce,
    AtLeastOnce,
}

/// The status, the copies at the relay and the attempts in the log. After its script the relay takes the mail.
fn model(mail: Mail, script: &[Does]) -> (&'static str, usize, usize) {
    let (mut copies, mut deferrals) = (0, 0);
    for (does, attempts) in script.iter().chain([&Does::Take]).zip(1..) {
        copies += usize::from(matches!(does, Does::Take | Does::LoseTheAnswer));
        deferrals += usize::from(*does == Does::Defer);
        let status = match does {
            Does::Take => "sent",
            Does::CallDead => "undeliverable",
            Does::Refuse => "sending-error",
            Does::Defer if mail == Mail::Issue && deferrals == 3 => "sending-error",
            Does::LoseTheAnswer if mail != Mail::AtLeastOnce || copies == 5 => "unconfirmed",
            _ => continue,
        };
        return (status, copies, attempts);
    }
    unreachable!("the last attempt is taken")
}

async fn run(seed: u64) {
    use Does::*;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = World::with(
        "retry_base = '1s'\nthrottle_waits = '1s,2s'\nprobe_interval = '1s'",
        json!({"max_connections": random.u8(1..6)}),
    )
    .await;
    let mut case = |number: usize| {
        let mail = [Mail::Issue, Mail::AtMostOnce, Mail::AtLeastOnce][number / 12];
        // A throttle of an issue is about its whole batch, which is beyond this model.
        let choices = [
            Take,
            CallDead,
            Refuse,
            Defer,
            Defer,
            Defer,
            LoseTheAnswer,
            LoseTheAnswer,
            if mail == Mail::Issue { Defer } else { Throttle },
        ];
        let script =
            if number == 35 { vec![LoseTheAnswer; 6] } else { (0..6).map(|_| choices[random.usize(..9)]).collect() };
        (format!("r{}@example.org", number + 1), mail, script)
    };
    let cases: Vec<_> = (0..36).map(&mut case).collect();
    let mut scripts: HashMap<_, VecDeque<_>> =
        cases.iter().map(|(to, _, script)| (to.clone(), script.clone().into())).collect();
    world.relay.script(move |at, to| {
        match scripts.get_mut(to).filter(|_| at == At::Dot).and_then(VecDeque::pop_front) {
            None | Some(Take) => Act::Usual,
            Some(CallDead) => "550 5.1.1 no such user".into(),
            Some(Refuse) => Act::Reply(format!("550 5.7.1 not for {}", to.replace(char::is_numeric, "x"))),
            Some(Defer) => "450 4.2.0 later".into(),
            Some(Throttle) => "454 Throttling failure: Maximum sending rate exceeded".into(),
            Some(LoseTheAnswer) => Act::HangUp,
        }
    });

    let issue = world.send(&world.newsletter(12).await).await;
    let mut paths = vec![format!("{issue}/recipients")];
    for (to, mail, _) in &cases[12..] {
        let guarantee = if *mail == Mail::AtMostOnce { "at_most_once" } else { "at_least_once" };
        paths.push(world.message(json!({"to": to, "guarantee": guarantee})).await);
        if random.u8(..8) == 0 {
            world.stop().await;
            world.start().await;
        }
    }
    world.hurrying(world.closed(&issue, "sent")).await;
    let mut rows = world.all(&paths[0]).await;
    for path in &paths[1..] {
        let has_ended = |message: &Value| ![1, 3, 8].map(Value::from).contains(&message["status_id"]);
        rows.push(
            world
                .hurrying(eventually("a message to end", async || Some(world.get(path).await).filter(has_ended)))
                .await,
        );
    }
    for ((to, mail, script), row) in cases.iter().zip(&rows) {
        let found = (text(&row["status"]), world.relay.copies_to(to).len(), row["attempts"].as_array().unwrap().len());
        assert_eq!(found, model(*mail, script), "seed {seed}, {mail:?}, {script:?}: {row}");
    }
}

#[tokio::test]
async fn every_delivery_ends_as_the_model_says() {
    for seed in 0..rounds(3) {
        run(seed).await;
    }
}
