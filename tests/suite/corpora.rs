//! Checks against public test data, which is not part of this project. Run them with
//! `ISEMAIL_TESTS=…/tests.xml cargo test -- --ignored`.

use postrider::mail::Address;

/// The cases of <https://github.com/dominicsayers/isemail>, by Dominic Sayers, Michael Rushton and others.
#[test]
#[ignore = "needs ISEMAIL_TESTS"]
fn addresses_are_judged_as_the_isemail_cases_are() {
    let xml = std::fs::read_to_string(std::env::var("ISEMAIL_TESTS").unwrap()).unwrap();
    let (mut cases, mut wrong) = (0, Vec::new());
    for case in xml.split("<test id=").skip(1) {
        let element =
            |name: &str| case.split(&format!("<{name}>")).nth(1).map_or("", |rest| rest.split('<').next().unwrap());
        let controls =
            |c: char| char::from_u32((c as u32).wrapping_sub(0x2400)).filter(char::is_ascii_control).unwrap_or(c);
        let address: String = htmlize::unescape(element("address")).chars().map(controls).collect();
        let usable = ["ISEMAIL_VALID_CATEGORY", "ISEMAIL_DNSWARN", "ISEMAIL_RFC5321"].contains(&element("category"));

        // On purpose: a domain must be a name with an ending, and spaces around an address are dropped.
        let domain = address.rsplit('@').next().unwrap();
        let unwanted = domain.starts_with('[')
            || !domain.rsplit_once('.').is_some_and(|(_, ending)| ending.contains(char::is_alphabetic));
        if address.trim_matches(' ') == address && address.parse::<Address>().is_ok() != (usable && !unwanted) {
            wrong.push(address);
        }
        cases += 1;
    }
    assert_eq!(cases, 164);
    // Nothing unusable is accepted. These two oddities of quoting are allowed by the RFC, and refused.
    assert_eq!(wrong, [r#"""@iana.org"#, r#""test\ test"@iana.org"#]);
}
