//! Seeded property tests of the pure parts.

use postrider::clock::Timestamp;
use postrider::mail::{Address, Body, Format, Letter, Links, Mailbox, Source, dkim, render};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(8725), failure_persistence: None, ..Config::default() }
}

fn rendered(html: String) -> Option<postrider::mail::Rendition> {
    let source = Source {
        branding: Default::default(),
        subject: "{{ a }}".into(),
        preheader: None,
        format: Format::Html,
        source: html,
    };
    let links = Links { click: "https://example.com/c/".into(), open: "https://example.com/o/".into() };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(render(source, Some(links))).ok()
}

proptest! {
    #![proptest_config(config())]

    /// Joining encoded runs and values gives what encoding the whole would.
    #[test]
    fn a_composed_copy_decodes_to_its_filled_stencil(
        runs in prop::collection::vec("[a-c =.é€\n]{0,160}", 1..5),
        value in "[a-c =.é<\"\r\n]{0,100}",
    ) {
        let rendition = rendered(format!("<pre>{}</pre>", runs.join("{{ a }}"))).unwrap();
        let (values, from) = (value, "a@example.com".parse::<Mailbox>().unwrap());
        let expected = rendition.html.fill(&values);
        let (subject, text, html) = (rendition.subject.fill(&values), Body::from(rendition.text), Body::from(rendition.html));
        let plain = Letter::new(&from, std::slice::from_ref(&from), &subject, Timestamp::default(), "1");
        let bytes = Letter { text: Some(&text), html: Some(&html), ..plain }.compose(&values);

        let wire = String::from_utf8(bytes.clone()).unwrap();
        prop_assert!(wire.split("\r\n").all(|line| line.len() <= 78 && !line.contains(['\r', '\n'])));
        let message = mail_parser::MessageParser::default().parse(&bytes).unwrap();
        let breaks = |text: &str| text.split(['\r', '\n']).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        prop_assert_eq!(breaks(&message.body_html(0).unwrap()), breaks(&expected));
        prop_assert_eq!(message.headers().len(), 7);
    }

    #[test]
    fn any_markup_renders_the_same_twice_or_is_refused(
        parts in prop::collection::vec(prop::sample::select(vec![
            "<a href=\"https://example.com/", "{{ a }}", "\">", "</a>", "<!--[if mso]>", "-->", "<style>", "</style>", "a{b:c}",
            "@media x{", "}", "<table>", "<td>", "<p ", ">", "&amp;", "é", "<svg>", "<select>", "<textarea>", "</body>",
        ]), 0..25),
    ) {
        prop_assert_eq!(rendered(parts.concat()), rendered(parts.concat()));
    }

    #[test]
    fn an_address_that_is_accepted_is_safe_in_a_command(text in "[a-c\"\\\\ <>.,\r\né]{0,8}@[a-cü.<>\n-]{0,6}\\.org") {
        if let Ok(address) = text.parse::<Address>() {
            prop_assert!(!address.as_str().contains(char::is_control));
            prop_assert!(address.as_str().starts_with('"') || !address.as_str().contains([' ', '<', '>']));
            prop_assert_eq!(address.as_str().parse::<Address>(), Ok(address));
        }
    }

    #[test]
    fn a_mailbox_survives_being_stored_as_text(name in "[a-c\"\\\\ <>@,;é]{1,12}") {
        let mailbox = Mailbox { name: Some(name), address: "a@example.com".parse().unwrap() };
        prop_assert_eq!(mailbox.to_string().parse::<Mailbox>(), Ok(mailbox));
    }
}

/// Gmail fails a signature that is folded right after `b=`, and where the folds fall depends on the names.
#[test]
fn a_dkim_signature_starts_on_the_line_of_its_tag() {
    let key = dkim::Keys::generate().unwrap().private;
    for length in 1..64 {
        let signer = dkim::Signer::new(format!("{}.com", "a".repeat(length)), "b".repeat(length), &key).unwrap();
        let header = signer.sign(b"From: a@example.com\r\nSubject: b\r\n\r\nc\r\n", &[]).unwrap();
        let signature = header.split(';').find_map(|tag| tag.trim_start().strip_prefix("b=")).unwrap();
        assert!(!signature.starts_with(char::is_whitespace), "{header}");
    }
}
