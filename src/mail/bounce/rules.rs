//! What mail servers say when they refuse a mail, and what each wording claims.
//!
//! The first rule that fits decides, so the order is the precedence: whatever explains a failure
//! without the address being dead comes first. The patterns see one line in lower case, in which `@`
//! stands for an address and `_` for a host or a link. A dot stands for a letter with an accent,
//! which often arrives damaged, and `WHO` for any of the words in [`WHO`].

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// The fault is not with this mailbox.
    Elsewhere,
    /// The mailbox exists, but takes no mail at present.
    Unusable,
    NoDomain,
    /// The domain has declared that it never takes mail.
    NoMail,
    /// There is no such mailbox, by a code or a wording that filters do not borrow.
    NoMailbox,
    /// There is no such mailbox, in words that filters also use to turn a sender away.
    Disowned,
}

/// No such mailbox, no such domain, bad syntax, moved away, and null MX.
pub const DEAD_CODE: &str = r"\b5\.1\.(1|2|3|6|10)\b";

/// What servers call the owner of an address.
pub const WHO: &str = r"\b(user|recipient|mail ?box|account|address)";

/// Each rule fits wherever one of its patterns does.
#[rustfmt::skip]
pub const RULES: &[(Claim, &[&str])] = &[
    // The sender. Servers describe an unknown sender in the same words as an unknown recipient.
    (Claim::Elsewhere, &[
        r"\b5\.1\.[78]\b|storedrv\.submission|sendasdenied|unverified sender|address is not verified",
        r"\bsender('s)?( e?-?mail)?( address| domain)?( @)?( is| was)? (rejected|refused|denied|unknown)",
        r"\bsender('s)?( e?-?mail)?( address| domain)?( @)?( is| was)? (invalid|not |does ?n|verif|must)",
        r"(invalid|unknown|bad|unroute?able|no such|of|verify) (envelope )?sender|.metteur invalide|absender",
        r"\b(mail from|from:?|return.path|reply-to) (address|domain|header)|verification failed for",
        r"(your|sending) (account|domain|ip|mailbox|server)\b.{0,30}\b(suspended|disabled|locked|not )",
    ]),
    // Rates, and quotas that are not the size of a mailbox.
    (Claim::Elsewhere, &[
        r"receiving mail (at a rate|too quickly)|too many (recipients|connections|messages from|invalid|unknown)",
        r"(daily|hourly|sending|submission|relay) ?(\w+ )?(quota|limit)|\brate.?limit|throttl|gr[ae]y.?list",
    ]),
    // Nothing was attempted, so the code is the provider's memory and not the server's answer.
    (Claim::Elsewhere, &[r"suppression list|suppressed|previously bounced|bounced address"]),
    // A program that was to deliver it has failed, and its exit code is put into the words of a missing user.
    (Claim::Elsewhere, &[r"procmail|maildrop:|command (died|output)|can(no|')t create"]),
    // Sendmail gives the code of a sender's null MX to a recipient's.
    (Claim::NoMail, &[r"\b5\.7\.27\b.*host does not accept mail"]),
    // A policy block says nothing about the mailbox, however it is worded. One such code is about it.
    (Claim::Unusable, &[r"\b5\.7\.13\b"]),
    (Claim::Elsewhere, &[r"\b[45]\.[67]\.\d"]),

    // A full mailbox. Some providers give it the code of a missing one.
    (Claim::Unusable, &[
        r"\b[45]\.2\.2\b|over.?quota|quota.{0,20}(exceed|full|reached|violation)|exceed.{0,40}quota",
        r"(mail ?box|inbox|mail ?folder|maildir|account)( @| _)?( is| was| has)? ?(full|over)\b|full mailbox",
        r"mailbox.{0,30}( full|exceed|size limit)|(out of|exceeded) storage|storage limit|too much mail data",
        r"(insufficient|not enough) (\w+ )?space|space has been used up|number of messages in",
        r"bo.te.{0,25}pleine|postfach.{0,15}voll|buz.n.{0,15}lleno|casella.{0,15}piena",
        r"переполнен|容量|一杯",
    ]),
    // A mailbox that is switched off may be switched on again.
    (Claim::Unusable, &[
        r"WHO\b.{0,45}\b(disabled|suspended|deactivated|frozen|locked)",
        r"\b(account|mail ?box|user|recipient)\b.{0,45}\b(inactive|not active|discontinued|terminated|archiv)",
        r"\b(disabled|suspended|deactivated|inactive|archived|expired) (account|mail ?box|user|recipient)",
        r"(account|mail ?box)( is| has( been)?)? ?(temporarily )?(blocked|limited|expired|closed)|inactivity",
        r"\b5\.2\.1 .*unavailable|^525 |@ is no longer valid",
        r"compte.{0,25}(bloqu|d.sactiv)|gesperrt|заблокирован",
    ]),

    // Blocks, relaying, size and loops, with whatever code the server or the one that reports it chose.
    (Claim::Elsewhere, &[
        r"spam|virus|malware|unsolicited|reputation|(black|block|deny) ?list|\b(blocked|banned|policy)\b|prohibit",
        r"\b(ube|uce|rbl|dnsbl|spf|dkim|dmarc|ptr|rdns|tls|helo|ehlo)\b|reverse dns|authenticat",
        r"(your|dynamic|sending|source) ip\b|client host rejected|frequency",
        r"relay(ing)? (\w+ ){0,2}(denied|not )|(not?|to|n't) relay|rcpthosts",
        r"\b5\.(2\.3|3\.4)\b|(message|mail) (is )?too (big|large|long)|size (limit )?exceed",
        r"\b5\.4\.6\b|mail loop|loops? (back|detected)|hop count",
    ]),
    // A name server or a network that fails today may work tomorrow.
    (Claim::Elsewhere, &[r"servfail|no route to host|connection (refused|timed out|reset)|not found, try again"]),
    // The recipient's own filter, and a group that is closed to the sender.
    (Claim::Elsewhere, &[
        r"\bfiltered\b|user (refuse|reject)|recipient preferences|only accept|permission to post|not a member",
    ]),
    // SES's answers to an address that it cannot parse, which may be the sender's, and Exim's.
    (Claim::Elsewhere, &[r"^553 .*(address unknown|invalid email address)|malformed address"]),
    // One Japanese carrier leaves out the address when it is the reader's filter that refuses.
    (Claim::Unusable, &[r"\b550:? : user unknown"]),

    // A domain that takes no mail (RFC 7504 and RFC 7505), as against one that takes none "from" someone.
    (Claim::NoMail, &[
        r"null ?mx|\b556 5\.|^556 |\b521 5\.3\.2\b|indicated no smtp service|reject all mails",
        r"(host|domain|server)( _)? does not accept e?-?mail($|[^ ]| [^f])",
    ]),
    // A domain that does not exist.
    (Claim::NoDomain, &[
        r"\b5\.1\.2\b|\b5\.4\.310\b|nxdomain|no such (domain|host)|(unknown|invalid|non-?existent) ?(host|domain)",
        r"\b(host|domain)( name)?( _)?( was| is)? (unknown|not found|does ?n[o']?t exist|could ?n[o']t be found)",
        r"unroute?able (address|domain)|name or service not known|\bno mx (record |host )?(found|for)",
        r"couldn't find (any host|a mail exchanger)|lookups failed permanently|returned answer with no data",
        r"domain is not reachable|domain must exist|illegal host/domain name|point to non-existent",
    ]),

    // Microsoft 365 words a missing mailbox as others word a block.
    (Claim::NoMailbox, &[r"\b5\.4\.1 .*recipient address rejected: access denied"]),
    (Claim::Elsewhere, &[r"access denied|not (allowed|permitted|authori[sz]ed)|forbidden"]),
    (Claim::NoMailbox, &[
        DEAD_CODE,
        // Outlook.com, Gmail, Exchange and Cisco's gateways have codes and wordings of their own.
        r"\b5\.1\.351\b|\b5\.5\.0 .*mailbox unavailable|because the address couldn't be found\. check",
        r"resolver\.adr\.(ex)?recip(ient)?notfound|\b5\.1\.0 address rejected",
        // Yahoo says so only after it has read the whole message.
        r"dd this user doesn't have a|action aborted, mailbox not found",
        // A server's look into its own directory: qmail, Postfix, Exchange, IMail, phone gateways and Domino.
        r"no mailbox here by that name|user unknown in .{0,30}table|recipient name is not recognized|\(000c05a6\)",
        r#"(^|[^0-9] )unknown user: @|unknown user: "|invalid final delivery userid|error: no valid recipients for"#,
        r"not listed in .{0,30}(directory|address book)|(annuaire|directorio de) domino",
        r"ディレクトリ.{0,8}(見つかり|ありま)",
    ]),

    // A guess is no claim.
    (Claim::Elsewhere, &[r"\b(may|might) (not|no longer) exist"]),
    // The everyday words for a missing mailbox. Cisco's "unknown address error" precedes any refusal.
    (Claim::Disowned, &[
        r"(WHO|alias)( name)?( \(? ?@ ?\)?)?( is| was)? ?(unknown|invalid)\b",
        r"WHO( \(? ?@ ?\)?)?( is| was)? not (found|known|present|valid)|@ (was ?n[o']t|not) found",
        r"\b(unknown|invalid|illegal|bad|non-?existent) (\w+ ){0,2}(user|recipient|mail ?box|account|local.part)",
        r"\b(unknown|invalid|non-?existent) (e?-?mail |destination )?address($|[^ ]| [^e])",
        r"no such (\w+ )?(WHO|person|e?-?mail)|no (mail ?box|account|user) (here|by|found)|no one at this address",
        r"(WHO\b|@)[^.]{0,40}(does ?n[o']?t|not|no longer) exists?\b|WHO[^.]{0,30}could ?n[o']t be found",
        r"not a (valid|known) WHO|user doesn't have an? .{0,20}account|mailbox( @)?( is)? unavailable",
        r"no valid recipients|(valid|bad)rcptto|WHO has moved|no longer (on (this )?server|here)",
        r"(utilisateur|destinataire|adresse) (inconnu|invalide|inexistant)",
        r"(benutzer|empf.nger) (ist )?unbekannt|unbekannter (benutzer|empf.nger)|onbekende (gebruiker|ontvanger)",
        r"(usu.rio|destinat.rio|utente) (desconocido|desconhecido|sconosciuto|inexist)",
        r"no existe (ese|el|dicha) (usuario|persona)|nessun utente",
        r"(пользователь|адрес|ящик).{0,20}не (найден|существует)|нет такого",
        r"(ユーザー?|宛先|アドレス).{0,10}(不明|存在しません)|用户不存在",
    ]),

    // The code for a disabled mailbox, with no words that say more.
    (Claim::Unusable, &[r"\b5\.2\.1\b"]),
];
