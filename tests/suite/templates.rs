//! Templates, branding and rules.

use crate::support::*;

fn templated(name: &str, fields: Value) -> Value {
    merged(json!({"template": name, "subject": null, "text_body": null}), fields)
}

#[tokio::test]
async fn a_template_is_set_in_the_branded_layout_and_its_values_stay_text() {
    let world = World::new().await;
    let branding = json!({"name": "Mill & Co", "colour": "#0055AA", "logo_url": "https://example.com/logo.png", "postal_address": "1 Mill Lane"});
    world.patch("/organisation", branding).await;
    let html = "<p>For {{ name }}</p>{% for item in items %}<li>{{ item }}</li>{% endfor %}<a class=\"button\" href=\"{{ url }}\">Track</a>";
    world.post("/templates", json!({"name": "parcel", "subject": "Parcel for {{ name }}", "html": html})).await;
    world
        .message(templated(
            "parcel",
            json!({"data": {"name": "<Mia>\nBerg", "items": ["Tea"], "url": "https://example.com/t?a=1&b=2"}}),
        ))
        .await;

    let copy = world.relay.mail("r1@example.org", "Parcel for <Mia> Berg").await;
    for part in ["For &lt;Mia&gt;", "<li>Tea</li>", "background: #0055aa", "alt=\"Mill &amp; Co\"", "1 Mill Lane"] {
        assert_has(&copy.html(), part);
    }
    assert_has(&copy.text(), "Track ( https://example.com/t?a=1&b=2 )");
    world.try_patch("/organisation", json!({"colour": "red;}"})).await.invalid("colour", "#b4400f");
}

#[tokio::test]
async fn each_kind_has_its_layout_and_a_ready_made_body_can_ask_for_one() {
    let world = World::new().await;
    for (kind, footer) in [("notification", "automatic notice from Test"), ("marketing", "Unsubscribe ( http")] {
        world
            .message(
                json!({"kind": kind, "subject": kind, "html_body": "<p>Hi</p>", "text_body": null, "layout": true}),
            )
            .await;
        assert_has(&world.relay.mail("r1@example.org", kind).await.text(), footer);
    }
}

#[tokio::test]
async fn look_up_goes_from_own_to_platform_and_from_exact_locale_to_the_organisations() {
    let world = World::new().await;
    let shop = world.organisation("shop", "full").await;
    shop.patch("/organisation", json!({"locale": "de"})).await;
    let subject = async |locale: &str| {
        shop.post("/previews", json!({"template": "hello", "locale": locale})).await["subject"].take()
    };
    let save = async |by: &Api, locale: &str, platform: bool| {
        by.try_post("/templates", json!({"name": "hello", "locale": locale, "subject": format!("{locale} {platform}"), "html": "x", "platform": platform})).await
    };

    save(&shop, "cs", true).await.refused(403, "operator");
    save(&world, "cs", true).await.ok();
    assert_eq!(subject("cs-CZ").await, "cs true");
    for (locale, chosen) in [("en", "en false"), ("de", "de false"), ("cs", "cs false"), ("cs_cz", "cs_cz false")] {
        save(&shop, locale, false).await.ok();
        assert_eq!(subject("cs-CZ").await, chosen);
    }
    assert_eq!(subject("fr").await, "de false");
}

#[tokio::test]
async fn a_message_keeps_the_version_that_it_was_queued_with() {
    let world = World::new().await;
    let save = async |subject: &str| {
        world.post("/templates", json!({"name": "t", "subject": subject, "html": "x"})).await["version"].take()
    };
    assert_eq!(save("First").await, 1);
    let message = world.message(templated("t", json!({"send_earliest_at": world.clock.now() + seconds(600)}))).await;
    assert_eq!(save("Second").await, 2);
    assert_eq!(world.all("/templates/t/versions").await.len(), 2);
    world.try_delete("/templates/t").await.ok();

    world.skip(seconds(600));
    assert_eq!(world.wait(&message, "status", "sent").await["template_version"], 1);
    world.press(&message, "resend").await.ok();
    world.relay.has(2).await;
    assert!(world.relay.copies().iter().all(|copy| copy.subject() == "First"));
}

#[tokio::test]
async fn a_missing_value_is_a_preparing_error_that_names_it_and_can_be_mended() {
    let world = World::new().await;
    let save =
        async |html: &str| world.try_post("/templates", json!({"name": "t", "subject": "Hi", "html": html})).await;
    save("\n{% if %}").await.invalid("html", "line 2");
    save("{% if coupon %}x{% endif %}\nDear {{ customer.name }}").await.ok();

    let broken = templated("t", json!({"data": {"customer": {"name": null}}}));
    let (by_data, by_template) = (world.message(broken.clone()).await, world.message(broken).await);
    let found = world.get(&by_data).await;
    assert_eq!(found["status_id"], 5);
    assert_has(text(&found["note"]), "customer.name");
    assert_eq!(world.press(&by_data, "retry").await.ok()["status"], "preparing-error");

    world.patch(&by_data, json!({"data": {"customer": {"name": "Ana"}}})).await;
    world.wait(&by_data, "status", "sent").await;
    save("Dear {{ customer.name | default('customer') }}").await.ok();
    world.press(&by_template, "retry").await.ok();
    assert_has(text(&world.wait(&by_template, "status", "sent").await["text_body"]), "Dear customer");
}

#[tokio::test]
async fn a_template_that_would_run_or_grow_without_end_is_stopped() {
    let world = World::new().await;
    let endless = [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}x{% endfor %}{% endfor %}{% endfor %}",
        "{% set s = 'x' * 9999 %}{% for a in range(9999) %}{{ s * 9999 }}{% endfor %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ '<div>' | safe }}{% for a in range(600) %}<div>{% endfor %}",
    ];
    for html in endless {
        world.try_post("/previews", json!({"draft": {"subject": "s", "html": html}})).await.refused(422, "data: ");
    }
}

#[tokio::test]
async fn the_built_in_events_are_mailed_in_three_languages() {
    let world = World::new().await;
    let events = [
        (
            "order.status_changed",
            json!({"order_number": 7, "status": "shipped"}),
            ["Order 7: on its way", "Bestellung 7: unterwegs", "Objednávka 7: na cestě"],
        ),
        (
            "invoice.sent",
            json!({"invoice_number": "A1", "amount": "€9"}),
            ["Invoice A1 from Test", "Rechnung A1 von Test", "Faktura A1 – Test"],
        ),
        (
            "workflow.escalated",
            json!({"title": "T"}),
            ["Needs your attention: T", "Bitte prüfen: T", "Vyžaduje vaši pozornost: T"],
        ),
    ];
    for (kind, data, subjects) in events {
        for (locale, subject) in ["en-GB", "de-AT", "cs"].into_iter().zip(subjects) {
            world.post("/events", json!({"type": kind, "to": "r1@example.org", "locale": locale, "data": data})).await;
            world.relay.mail("r1@example.org", subject).await;
        }
    }
    assert_eq!(world.all("/messages?tag=invoice.sent").await[0]["source"], "rule");

    // A word that a language lacks would show as its key.
    let words = |language: &str| {
        std::fs::read_to_string(format!("templates/words/{language}.toml")).unwrap().parse::<toml::Table>().unwrap()
    };
    assert!(["de", "cs"].iter().all(|language| words(language).keys().eq(words("en").keys())));
}

#[tokio::test]
async fn a_rule_has_a_condition_and_a_delay_and_replaces_the_built_in_one() {
    let world = World::new().await;
    world
        .post("/templates", json!({"name": "review", "subject": "How was order {{ order_number }}?", "html": "x"}))
        .await;
    let rule = json!({"event_type": "order.status_changed", "condition": "status == 'delivered' and not gift", "template": "review", "delay": "3d", "from": SENDER});
    world
        .try_post("/rules", merged(rule.clone(), json!({"condition": "status =="})))
        .await
        .invalid("condition", "line 1");
    world.post("/rules", rule).await;

    let fire = async |data: Value| {
        world.post("/events", json!({"type": "order.status_changed", "to": "r1@example.org", "data": data})).await["data"].take()
    };
    assert_eq!(fire(json!({"order_number": 1, "status": "shipped"})).await, json!([]));
    let made = fire(json!({"order_number": 2, "status": "delivered"})).await;
    let waiting = world.get(&format!("/messages/{}", text(&made[0]["external_id"]))).await;
    assert!(time(&waiting["send_earliest_at"]) > world.clock.now() + seconds(71 * 3600));

    world.skip(seconds(72 * 3600));
    assert_eq!(world.relay.mail("r1@example.org", "How was order 2?").await.from, SENDER);
}
