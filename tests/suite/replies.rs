//! Replies that real providers give, and what each must be taken to mean. The labels are model-labelled.

use postrider::transport::Stage::{self, *};
use postrider::transport::Verdict::{self, *};
use postrider::transport::{Answer, gist, is_public};

const REPLIES: &[(Stage, &str, Verdict)] = &[
    (Rcpt, "550 5.1.1 The email account that you tried to reach does not exist", DeadAddress),
    (Rcpt, "550 5.4.1 Recipient address rejected: Access denied", DeadAddress),
    (Rcpt, "550 5.1.10 RESOLVER.ADR.RecipientNotFound; recipient not found", DeadAddress),
    (Rcpt, "550 5.5.0 Requested action not taken: mailbox unavailable", DeadAddress),
    (Rcpt, "550 5.1.1 <throttle@example.org>: Recipient address rejected: User unknown in local table", DeadAddress),
    (Rcpt, "550 No such user here", DeadAddress),
    (Rcpt, "450 4.1.1 <a@example.org>: Recipient address rejected: unverified address", Deferred),
    (Rcpt, "452 4.2.2 The recipient's inbox is out of storage space", Deferred),
    (Rcpt, "552 5.2.2 The recipient's inbox is out of storage space and inactive", Refused),
    (Rcpt, "450 4.2.0 Greylisted, too many senders, try again later", Deferred),
    (Rcpt, "550 5.2.1 The user you are trying to contact is receiving mail at a rate that prevents more", Deferred),
    (Rcpt, "553 <a@example.org> address unknown", Refused),
    (Rcpt, "554 5.7.1 Service unavailable; client blocked using a list", Refused),
    (Message, "550 5.7.1 The user does not exist, or this is likely unsolicited mail", Refused),
    (Message, "552 Message is too long.", Refused),
    (Message, "599 Nobody has seen this before", Refused),
    (Message, "499 Nor this", Deferred),
    (Mail, "552 5.3.4 Message size exceeds fixed limit", Refused),
    (Message, "454 Throttling failure: Maximum sending rate exceeded", Throttled),
    (Message, "421 4.7.28 We have detected an unusual rate of mail", Throttled),
    (Mail, "421 4.7.0 Try again later, closing connection", Throttled),
    (Rcpt, "450 4.2.1 Peak SMTP relay limit exceeded", Throttled),
    (Message, "432 4.3.2 Concurrent connections limit exceeded", Throttled),
    (Rcpt, "451 4.7.500 Server busy", Throttled),
    (Mail, "450 4.7.1 Error: too much mail from 192.0.2.1", Throttled),
    (Message, "421 Domain d is not allowed to send: recipient limit (26) exceeded, try again after noon", Throttled),
    (Message, "454 Throttling failure: Daily message quota exceeded", OverQuota),
    (Data, "550 5.4.5 Daily user sending limit exceeded", OverQuota),
    (Message, "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", OverQuota),
    (Auth, "451 Authentication failed: Maximum credits exceeded", OverQuota),
    (Auth, "535 5.7.139 Authentication unsuccessful", AccountFault),
    (Auth, "554 Whatever", AccountFault),
    (Mail, "530 5.7.57 Client not authenticated to send mail", AccountFault),
    (Mail, "550 Unauthenticated senders not allowed", AccountFault),
    (Mail, "550 5.7.0 Mail relay denied", AccountFault),
    (Rcpt, "454 4.7.1 <a@example.org>: Relay access denied", AccountFault),
    (Message, "554 Access denied: User x is not authorized to perform ses:SendRawEmail", AccountFault),
    (Message, "554 Message rejected: Sending paused for this account.", AccountFault),
    (Message, "421 Domain d is not allowed to send: Free accounts are for test purposes only", AccountFault),
    (Message, "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException", AccountFault),
    (Message, "554 Message rejected: Email address is not verified.", SenderFault),
    (Message, "550 The from address does not match a verified Sender Identity", SenderFault),
    (Message, "554 5.2.252 SendAsDenied; a not allowed to send as b", SenderFault),
    (Rcpt, "553 5.7.1 <a@example.com>: Sender address rejected: not owned by user u", SenderFault),
    (Rcpt, "550 5.1.0 <a@example.com>: Sender address rejected: User unknown in local table", SenderFault),
    (Mail, "553 <a> Invalid email address", SenderFault),
    (Mail, "451 4.4.2 Timeout waiting for data from client.", Outage),
    (Rcpt, "421 4.3.2 Service shutting down", Outage),
    (Message, "451 Temporary service failure", Outage),
    (Auth, "454 Temporary authentication failure", Outage),
    (Greeting, "554 No service for you", Outage),
];

#[test]
fn replies_are_judged_by_what_they_mean() {
    for (stage, reply, verdict) in REPLIES {
        assert_eq!(Answer::refusal(*stage, reply.to_string()).verdict, *verdict, "{reply}");
    }
}

#[test]
fn replies_with_one_reason_have_one_gist() {
    assert_eq!(gist("550 5.7.1 <a@example.org> blocked, see ref 8fa31 x12-20.gsmtp"), "550 5.7.1 … blocked, see ref …");
    assert_ne!(gist("550 5.7.1 blocked"), gist("550 5.7.26 blocked"));
}

#[test]
fn private_hosts_are_known_in_every_spelling() {
    let public = |host: &str| is_public(&url::Host::parse(host).unwrap());
    let private = [
        "localhost",
        "db",
        "mail.internal",
        "a.localhost.",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "[::1]",
        "[::]",
        "[fe80::1]",
        "[fd00::1]",
        "[::ffff:10.0.0.1]",
        "[64:ff9b::7f00:1]",
        "[2002:c0a8:101::]",
    ];
    assert_eq!(private.into_iter().filter(|host| public(host)).collect::<Vec<_>>(), [""; 0]);
    assert!(["smtp.example.com", "198.51.100.7", "[2001:db8::1]"].into_iter().all(public));
}
