//! Mails that come back, and what each must be taken to mean. The mails were written for these tests,
//! and the labels are model-labelled.

use std::time::{Duration, Instant};

use postrider::mail::bounce::Cause::{self, *};
use postrider::mail::bounce::Outcome::{self, *};
use postrider::mail::bounce::{Kind, Report, cause, read};

const DEAD: Outcome = Failed(NoSuchAddress);
const DAEMON: &str = "From: MAILER-DAEMON@example.org\nTo: back@example.com\nSubject: Undelivered mail\n";
/// Its words would make a hard bounce of any notice that let them in.
const ORIGINAL: &str = "Return-Path: <back@example.com>\nMessage-ID: <m1@example.com>\nFrom: news@example.com\n\
    To: a@example.org\nX-Postrider-Id:\n 42\nSubject: 550 5.1.1 user unknown\n\n\
    550 5.1.1 user unknown\nFinal-Recipient: rfc822; z@example.org\nAction: failed\nStatus: 5.1.1\n";

const DIAGNOSTICS: &[(&str, Cause)] = &[
    ("550 5.1.1 The email account that you tried to reach does not exist", NoSuchAddress),
    ("550 5.4.1 Recipient address rejected: Access denied", NoSuchAddress),
    ("550 5.1.10 RESOLVER.ADR.RecipientNotFound; recipient not found", NoSuchAddress),
    ("550 5.5.0 Requested action not taken: mailbox unavailable", NoSuchAddress),
    ("550 5.1.1 <throttle@example.org>: Recipient address rejected: User unknown in local table", NoSuchAddress),
    ("550 No such user here", NoSuchAddress),
    ("smtp; 550 5.1.1 <spam@blocked.example.org> unknown, see https://example.org/policy", NoSuchAddress),
    ("550 5.1.6 gone for good", NoSuchAddress),
    ("556 5.1.10 The domain has a null MX", NoSuchAddress),
    ("554 5.4.4 SMTPSEND.DNS.NonExistentDomain", NoSuchAddress),
    ("Host or domain name not found", NoSuchAddress),
    ("550 Utilisateur inconnu", NoSuchAddress),
    ("550 Empfänger unbekannt", NoSuchAddress),
    ("550 Пользователь не найден", NoSuchAddress),
    ("554 delivery error: dd This user doesn't have a yahoo.com account (in reply to end of DATA)", NoSuchAddress),
    ("550 Unknown user (in reply to end of DATA command)", Mailbox),
    ("450 4.1.1 <a@example.org>: user unknown", Mailbox),
    ("smtp;450 no such user", Mailbox),
    ("452 4.2.2 The recipient's inbox is out of storage space", Mailbox),
    ("552 5.1.1 Recipient overquota", Mailbox),
    ("550 5.2.1 The email account that you tried to reach is disabled", Mailbox),
    ("550 <user-unknown@example.org> refused by mx.no-such-user.example.org", Other),
    ("550 5.2.1 The user you are trying to contact is receiving mail at a rate that prevents more", Other),
    ("550 5.7.1 The user does not exist, or this is likely unsolicited mail", Other),
    ("550 5.1.0 <a@example.com>: Sender address rejected: User unknown in local table", Other),
    ("554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException", Other),
    ("550 5.1.1 192.0.2.1 has written to too many recipients", Other),
    ("550 No such domain (in reply to MAIL FROM command)", Other),
    ("550 This server does not accept mail from you", Other),
    ("553 <a@example.org> address unknown", Other),
    ("553 <a> Invalid email address", Other),
    ("451 4.4.3 Host not found", Other),
    ("550 refused by 5.1.1.9", Other),
    ("", Other),
];

/// The action, the status and the diagnostic of a DSN.
const STATUSES: &[(&str, &str, &str, Outcome)] = &[
    ("failed", "5.1.1", "550 5.1.1 unknown user", DEAD),
    ("failed", "5.1.1", "", DEAD),
    ("failed", "5.0.0", "550 5.0.0 <a@example.org>: no such\n user", DEAD),
    ("failed", "5.0.0", "550 5.1.351 the next server does not know her", DEAD),
    ("failed", "5.1.1", "procmail: no such user", Failed(Other)),
    ("failed", "5.0.0", "550 unknown user", Failed(Mailbox)),
    ("failed", "5.2.2", "", Failed(Mailbox)),
    ("failed", "5.1.1", "550 5.7.1 sending host is listed", Failed(Other)),
    ("failed", "5.6.0", "554 5.6.0 bad header", Failed(Other)),
    ("failed", "4.4.7", "host not found", Failed(Other)),
    ("failed", "5.0.0", "", Failed(Other)),
    ("delayed", "4.4.1", "", Delayed),
    ("delayed", "5.1.1", "550 5.1.1 unknown user", Delayed),
    ("relayed", "2.0.0", "250 ok", Delivered),
];

/// What mail systems write about a@example.org, in the layout of each.
const PROSE: &[(&str, &str, Outcome)] = &[
    ("Exim", "These failed:\n\n  a@example.org\n    error after RCPT TO:<a@example.org>:\n    550 no such user", DEAD),
    ("Exim", "These failed:\n\n  a@example.org\n    error after end of data:\n    550 no such user", Failed(Mailbox)),
    ("Exim", "These failed:\n\n  a@example.org\n    Unrouteable address", DEAD),
    ("qmail", "I gave up.\n\n<a@example.org>:\nno mailbox here by that name (#5.1.1)", DEAD),
    ("qmail", "<a@example.org>:\nConnected but sender was rejected.\nHost said: 550 no such user", Failed(Other)),
    ("Postfix", "<a@example.org>: host mx said: 550 user\n    unknown (in reply to RCPT TO command)", DEAD),
    ("Sendmail", ">>> RCPT To:<a@example.org>\n<<< 550 go away\n550 <a@example.org>... User unknown", Failed(Other)),
    ("Courier", "<a@example.org>:\n>>> RCPT TO:<a@example.org>\n<<< 550 invalid recipient", DEAD),
    ("Exchange", "a@example.org\nIt may be spam, or full.\n\nServer returned '550 5.1.10 not found'", DEAD),
    (
        "Exchange",
        "Your mail\n\n  To: a@example.org\n  Subject: 5.1.1\n  Sent: today\n\ndid not reach her",
        Failed(Other),
    ),
    ("Gmail", "This is a warning only.\n\n  a@example.org\n\nThe domain name not found", Delayed),
    ("Yahoo", "<a@example.org>:\n550: 5.2.2 mailbox full", Failed(Mailbox)),
    ("Domino", "Not delivered to:\n\n  a@example.org\n\nUser a not listed in Domino Directory", DEAD),
    ("Zoho", "a@example.org Invalid Address, ERROR_CODE :550, ERROR_CODE :5.1.1 nobody", DEAD),
    ("GMX", "\"a@example.org\":\nerror after RCPT command:\nhost: mx.example.org\n5.1.1 nobody", DEAD),
    ("Mail.ru", "Письмо не доставлено:\n\n  a@example.org\n    550 5.1.1 нет такого ящика", DEAD),
    ("OpenSMTPD", "a@example.org: Domain does not exist", DEAD),
    ("pasted DSN", "Final-Recipient: rfc822; a@example.org\nAction: failed\nStatus: 5.1.2", DEAD),
    ("no reason", "We could not deliver your mail to a@example.org.", Failed(Other)),
];

fn report(part_type: &str, fields: &str) -> String {
    format!(
        "{DAEMON}Content-Type: multipart/report; boundary=b\n\n--b\nContent-Type: text/plain\n\nSee below.\n\
         --b\nContent-Type: message/{part_type}\n\n{fields}\n\n--b\nContent-Type: message/rfc822\n\n{ORIGINAL}\n--b--\n"
    )
}

fn dsn(action: &str, status: &str, diagnostic: &str) -> String {
    let fields = format!("Action: {action}\nStatus: {status}\nDiagnostic-Code: smtp; {diagnostic}");
    report("delivery-status", &format!("Reporting-MTA: dns; mx\n\nFinal-Recipient: rfc822; a@example.org\n{fields}"))
}

fn said(report: &Report) -> Vec<(&str, Outcome)> {
    report.findings.iter().map(|finding| (finding.recipient.as_deref().unwrap_or(""), finding.outcome)).collect()
}

#[track_caller]
fn check(mail: impl AsRef<[u8]>, outcome: Outcome, label: &str) {
    let report = read(mail.as_ref());
    assert_eq!(said(&report), [("a@example.org", outcome)], "{label}");
    assert_eq!(report.kind == Kind::Hard, outcome == DEAD, "{label}");
    for (name, value) in [("message-id", "<m1@example.com>"), ("x-postrider-id", "42")] {
        assert!(report.original.contains(&(name.into(), value.into())), "{label}: {:?}", report.original);
    }
}

#[test]
fn diagnostics_are_judged_by_what_they_mean() {
    for (diagnostic, expected) in DIAGNOSTICS {
        assert_eq!(cause(diagnostic), *expected, "{diagnostic}");
    }
}

#[test]
fn status_fields_are_read_however_the_mail_is_damaged() {
    for (action, status, diagnostic, outcome) in STATUSES {
        let mail = dsn(action, status, diagnostic);
        let forms = [
            mail.replace('\n', "\r\n"),
            mail.replace('\n', "\r"),
            format!("From MAILER-DAEMON Mon Jan  1 00:00:00 2024\n{mail}"),
            mail.replace("/delivery-status", "/global-delivery-status"),
            mail.replace("boundary=b", "boundary=wrong"),
            mail.replace("multipart/report; boundary=b", "text/plain"),
            mail.replace("Content-Type: message/rfc822\n\n", ""),
            mail,
        ];
        forms.iter().for_each(|form| check(form, *outcome, form));
    }
}

#[test]
fn prose_is_read_and_the_returned_mail_is_not() {
    for (system, prose, outcome) in PROSE {
        for announcement in ["", "--- Below is a copy of the message.\n\n", "Original message headers:\n\n"] {
            check(format!("{DAEMON}\n{prose}\n\n{announcement}{ORIGINAL}"), *outcome, &format!("{system}: {prose}"));
        }
    }
    let bare = ORIGINAL.replace("Return-Path: <back@example.com>\n", "");
    check(format!("{DAEMON}\nNot delivered.\n\n{bare}"), Failed(Other), "no telling field");
}

#[test]
fn other_encodings_are_read() {
    let kind = |header: &str, body: &[u8]| read(&[DAEMON.as_bytes(), header.as_bytes(), b"\n\n", body].concat()).kind;
    assert_eq!(kind("Content-Type: text/plain", b"550 5.0.0 <a@example.org> Empf\xe4nger unbekannt"), Kind::Hard);
    assert_eq!(kind("Content-Transfer-Encoding: base64", b"NTUwIDUuMS4xIG5vYm9keQ=="), Kind::Hard);
    assert_eq!(kind("Content-Type: text/html", b"<div>a@example.org</div><div>550 <b>5.1.1</b></div>"), Kind::Hard);
}

#[test]
fn each_recipient_has_her_own_finding() {
    let expected = [("a@example.org", Failed(Other)), ("b@example.org", Failed(Mailbox)), ("c@example.org", DEAD)];
    let fields = "Final-Recipient: rfc822; a@example.org\nAction: failed\nStatus: 5.7.1\n\n\
        Final-Recipient: rfc822; b@example.org\nAction: failed\nStatus: 5.2.2\n\n\
        Original-Recipient: rfc822; alias@example.org\nFinal-Recipient: rfc822; c@example.org\nStatus: 5.1.1";
    let formal = read(report("delivery-status", fields).as_bytes());
    assert_eq!((formal.kind, said(&formal)), (Kind::Hard, expected.into()));
    assert_eq!(formal.findings[2].original_recipient.as_deref(), Some("alias@example.org"));
    let prose = "<a@example.org>:\n550 5.7.1 no\n\n<b@example.org>:\nover quota\n\n<c@example.org>:\n550 5.1.1 who?";
    let informal = read(format!("{DAEMON}\n{prose}").as_bytes());
    assert_eq!(said(&informal), expected);
    assert_eq!((informal.findings[2].text.as_str(), informal.original.len()), ("550 5.1.1 who?", 0));
}

#[test]
fn only_a_readers_report_is_her_complaint() {
    let types = [
        ("abuse", Kind::Complaint, Complaint),
        ("auth-failure", Kind::Complaint, Remark),
        ("not-spam", Kind::NotABounce, Remark),
    ];
    for (feedback_type, kind, outcome) in types {
        let mail = report("feedback-report", &format!("Feedback-Type: {feedback_type}\nVersion: 1"));
        check(&mail, outcome, feedback_type);
        assert_eq!(read(mail.as_bytes()).kind, kind);
    }
}

#[test]
fn ses_events_are_read_bare_and_in_their_envelope() {
    let cases =
        [("Permanent", "5.1.1", DEAD), ("Permanent", "5.7.1", Failed(Other)), ("Transient", "5.1.1", Failed(Mailbox))];
    for (bounce_type, status, outcome) in cases {
        let event = format!(
            r#"{{"notificationType":"Bounce","bounce":{{"bounceType":"{bounce_type}","bounceSubType":"General",
            "bouncedRecipients":[{{"emailAddress":"a@example.org","status":"{status}"}}]}},"mail":{{"headers":[
            {{"name":"Message-ID","value":"<m1@example.com>"}},{{"name":"X-Postrider-Id","value":"42"}}]}}}}"#
        );
        for json in [format!(r#"{{"Type":"Notification","Message":{event:?}}}"#), event] {
            check(format!("From: no-reply@example.org\n\n{json}"), outcome, &json);
        }
    }
}

#[test]
fn replies_are_no_bounces() {
    let replies = [
        ("From: a@example.org\nAuto-Submitted: auto-replied\nSubject: Holiday", Kind::AutoReply),
        ("From: postmaster@example.org\nSubject: Automatic reply: News", Kind::AutoReply),
        ("From: a@example.org\nSubject: Re: Undeliverable: News", Kind::NotABounce),
        ("From: admin@example.org\nSubject: Re: News", Kind::NotABounce),
        ("From: a@example.org\nSubject: Undeliverable mail?", Kind::NotABounce),
    ];
    for (header, kind) in replies {
        let report = read(format!("{header}\n\nMy mail was not delivered: 550 5.1.1 user unknown.\n").as_bytes());
        assert_eq!((report.kind, report.findings.len()), (kind, 0), "{header}");
    }
    let attached = format!("From: a@example.org\nContent-Type: message/rfc822\n\n{}", dsn("failed", "5.1.1", ""));
    assert_eq!(read(attached.as_bytes()).kind, Kind::NotABounce);
}

#[test]
fn any_bytes_get_an_answer_in_good_time() {
    let mail = dsn("failed", "5.1.1", "550 ünknown");
    (0..mail.len()).for_each(|end| drop(read(&mail.as_bytes()[..end])));
    let nest = "Content-Type: multipart/mixed; boundary=b\n\n--b\n";
    for unit in [nest, "a@b.c\n", "1.1.1.1-", "550 é", "Status: 5.1.1\nAction: failed\n", "To: x\n", "<div>", "\n"] {
        let began = Instant::now();
        let report = read(format!("{DAEMON}\n{}", unit.repeat(2_000_000 / unit.len())).as_bytes());
        assert!(report.findings.len() <= 100 && report.findings.iter().all(|found| found.text.chars().count() <= 1000));
        assert!(began.elapsed() < Duration::from_secs(20), "{unit}");
    }
}
