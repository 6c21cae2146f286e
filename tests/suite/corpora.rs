//! Checks against public test data, which is not part of this project. Run them with
//! `ISEMAIL_TESTS=…/tests.xml BOUNCE_CORPUS=… cargo test -- --ignored`.

use postrider::mail::{Address, bounce};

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

/// Mails and labels by azumakuniyuki and the Sisimai team, from <https://github.com/sisimai/go-sisimai>. The
/// folder holds the mails, and an `expected.tsv` whose first columns are the file and its kind.
#[test]
#[ignore = "needs BOUNCE_CORPUS"]
fn hard_bounces_are_found_and_little_else_is_called_one() {
    let folder = std::path::PathBuf::from(std::env::var("BOUNCE_CORPUS").unwrap());
    // By whether it is hard: how many there are, and how many were called hard.
    let mut tally = [[0, 0]; 2];
    for line in std::fs::read_to_string(folder.join("expected.tsv")).unwrap().lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let called_hard = bounce::read(&std::fs::read(folder.join(cells[0])).unwrap()).kind == bounce::Kind::Hard;
        assert!(!called_hard || cells[1] != "autoreply", "{line}");
        let counts = &mut tally[usize::from(cells[1] == "hard")];
        *counts = [counts[0] + 1, counts[1] + usize::from(called_hard)];
    }
    let [[others, mistaken], [hard, found]] = tally;
    assert!(found * 100 >= hard * 90 && mistaken * 100 <= others * 2, "{tally:?}");
}
