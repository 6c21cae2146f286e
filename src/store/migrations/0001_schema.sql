-- Instants are microseconds since 1970. An `email` is an address as it is mailed; its `email_key`
-- is the same in lower case, and says who the person is. `migrations.rs` explains ID, INTEGER_KEY, BYTES and
-- CLUSTERED.

-- One row.
CREATE TABLE installation (
    key_fingerprint TEXT NOT NULL,              -- of the secret key that this database was made with
    paused TEXT,                                -- why nothing may be sent
    retired BOOLEAN NOT NULL DEFAULT FALSE,     -- it has been copied to another database
    health_checks BIGINT NOT NULL DEFAULT 0,    -- something to write, to see whether that works
    backup_taken_at BIGINT,                     -- this and the next: only in a backup
    backup_key TEXT
);

-- The running processes. Leases, claims and jobs name their holder, and are void once its row is gone.
CREATE TABLE nodes (
    id ID,
    heartbeat_at BIGINT NOT NULL
);

-- The connections that each node may have open, to an account or to a host that has a cap.
CREATE TABLE connection_shares (
    node_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    reserved BIGINT NOT NULL,
    has_mail BOOLEAN NOT NULL,
    PRIMARY KEY (node_id, name)
) CLUSTERED;

CREATE TABLE jobs (
    kind TEXT NOT NULL,
    subject BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    version BIGINT NOT NULL DEFAULT 0,
    holder BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (kind, subject)
) CLUSTERED;
CREATE INDEX jobs_due ON jobs (kind, due_at);

CREATE TABLE blobs (
    id ID,
    created_at BIGINT NOT NULL
);

CREATE TABLE blob_parts (
    blob_id BIGINT NOT NULL REFERENCES blobs,
    start BIGINT NOT NULL,
    bytes BYTES NOT NULL,
    PRIMARY KEY (blob_id, start)
);

-- Tenancy

CREATE TABLE organisations (
    id ID,
    name TEXT NOT NULL,
    is_operator BOOLEAN NOT NULL,
    suspended BOOLEAN NOT NULL DEFAULT FALSE,
    sender TEXT,                                -- of the mail that rules make
    locale TEXT NOT NULL,
    logo_url TEXT,
    colour TEXT NOT NULL,
    background TEXT NOT NULL,
    postal_address TEXT,
    default_account_id BIGINT,
    daily_cap BIGINT,                           -- its share of a day on a shared account
    created_at BIGINT NOT NULL
);

CREATE TABLE members (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    email TEXT NOT NULL,
    email_key TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (organisation_id, email_key)
);

CREATE TABLE api_keys (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    name TEXT,
    scope TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    prefix TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX api_keys_of_organisation ON api_keys (organisation_id, id);

CREATE TABLE accounts (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    name TEXT NOT NULL,
    url TEXT NOT NULL,                          -- without the password
    host TEXT NOT NULL,
    sealed_url BYTES NOT NULL,
    shared BOOLEAN NOT NULL,
    trusted BOOLEAN NOT NULL,                   -- an operator entered the URL
    rate DOUBLE PRECISION,                      -- NULL: the default; infinity: unlimited
    daily_quota BIGINT,
    max_connections BIGINT NOT NULL,
    probe_to TEXT,
    revision BIGINT NOT NULL DEFAULT 0,         -- rises with each edit, pause and resumption
    pause TEXT,                                 -- NULL while healthy
    reason TEXT,
    probes BIGINT NOT NULL DEFAULT 0,           -- since it was last healthy for long
    resumed_at BIGINT NOT NULL DEFAULT 0,
    last_sender TEXT,
    next_slot_at BIGINT NOT NULL DEFAULT 0,     -- rate slots before this are taken
    slowed_rate DOUBLE PRECISION,
    throttled_at BIGINT NOT NULL DEFAULT 0,
    reported_rate DOUBLE PRECISION,             -- this and the next three: what the provider says of it
    reported_quota BIGINT,
    used_elsewhere BIGINT NOT NULL DEFAULT 0,   -- of the day's quota, by mail that is not in quota_use
    warning TEXT,
    events_from TEXT,                           -- the provider whose webhook is taken
    sealed_events_key BYTES,
    return_path TEXT,
    mailbox TEXT,                               -- its URL without the password
    sealed_mailbox BYTES,
    mailbox_validity BIGINT NOT NULL DEFAULT 0,
    mailbox_read_to BIGINT NOT NULL DEFAULT 0,
    mailbox_fault TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX accounts_of_organisation ON accounts (organisation_id, id);
CREATE INDEX accounts_by_return_path ON accounts (return_path) WHERE return_path IS NOT NULL;
CREATE INDEX accounts_shared ON accounts (id) WHERE shared;

CREATE TABLE domains (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    name TEXT NOT NULL,
    granted BOOLEAN NOT NULL,                   -- an operator lets it be sent from through shared accounts
    verified BOOLEAN NOT NULL DEFAULT FALSE,    -- its DKIM record is in DNS, or was until lately
    selector TEXT NOT NULL,
    public_key TEXT NOT NULL,
    sealed_key BYTES NOT NULL,
    faults TEXT,                                -- JSON: what the last check found wrong with each record
    checked_at BIGINT,
    seen_at BIGINT NOT NULL DEFAULT 0,          -- when the DKIM record was last found
    created_at BIGINT NOT NULL,
    UNIQUE (organisation_id, name)
);

-- The operator's limit on the connections of all accounts together to one host.
CREATE TABLE host_caps (
    host TEXT PRIMARY KEY,
    max_connections BIGINT NOT NULL
);

CREATE TABLE audit (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    key_id BIGINT,
    member_id BIGINT,
    actor TEXT NOT NULL,                        -- in words, since a key or member may be removed
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX audit_of_organisation ON audit (organisation_id, id);

CREATE TABLE suppressions (
    id ID,
    organisation_id BIGINT REFERENCES organisations,    -- NULL: binds the whole platform
    email_key TEXT NOT NULL,
    reason TEXT NOT NULL,
    evidence TEXT,
    evidence_of BIGINT,                                 -- the organisation that may see the evidence
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX suppressions_of_address ON suppressions (email_key, COALESCE(organisation_id, 0), reason);
CREATE INDEX suppressions_complaints ON suppressions (created_at) WHERE reason = 'complaint';
CREATE INDEX suppressions_of_organisation ON suppressions (organisation_id, id);

-- Sends that bounced because of the mailbox, until there are enough in a row to suppress it.
CREATE TABLE soft_bounces (
    email_key TEXT NOT NULL,
    organisation_id BIGINT NOT NULL,            -- 0: the platform's
    delivery_id BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    PRIMARY KEY (email_key, organisation_id, delivery_id)
) CLUSTERED;
CREATE INDEX soft_bounces_by_age ON soft_bounces (sent_at);

-- The queue. Deliveries and attempts have no foreign keys: they are the bulk of all writes, and
-- only the queue makes them.

-- Deliveries that share an organisation, a route and a priority, and so leave oldest first.
CREATE TABLE lanes (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    kind TEXT NOT NULL,
    account_id BIGINT REFERENCES accounts,      -- NULL: whichever is the default at the time
    priority BIGINT NOT NULL,
    open BOOLEAN NOT NULL,                      -- no claim succeeds in a lane that is not
    first_id BIGINT,                            -- an issue's batches are runs of ids, counted from here
    batch_size BIGINT,
    openings BIGINT NOT NULL DEFAULT 0,
    fault TEXT,                                 -- why the queue itself closed it
    final_report TEXT                           -- JSON: all that is left once its deliveries are pruned
);
CREATE INDEX lanes_of_organisation ON lanes (organisation_id);
CREATE INDEX lanes_open ON lanes (organisation_id, kind, priority) WHERE open;

CREATE TABLE deliveries (
    id ID,
    lane_id BIGINT NOT NULL,
    subscriber_id BIGINT,                       -- of an issue, or of a welcome mail
    message_id BIGINT,                          -- of a message
    email TEXT NOT NULL,
    email_key TEXT NOT NULL,
    status TEXT NOT NULL,
    repeatable BOOLEAN NOT NULL,                -- is sent again after a hand-over in doubt
    due_at BIGINT,                              -- when it goes back in the queue
    expires_at BIGINT,
    version BIGINT NOT NULL DEFAULT 0,          -- rises with each pick, and fences what follows from it
    holder BIGINT,
    changed_at BIGINT NOT NULL,
    account_id BIGINT,                          -- that it was last claimed for
    failed_attempts BIGINT NOT NULL DEFAULT 0,
    throttles BIGINT NOT NULL DEFAULT 0,
    doubts BIGINT NOT NULL DEFAULT 0,
    suspect BOOLEAN NOT NULL DEFAULT FALSE,     -- its last attempt looked like an outage
    note TEXT
);
CREATE INDEX deliveries_by_status ON deliveries (lane_id, status, id);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_expiring ON deliveries (expires_at)
    WHERE expires_at IS NOT NULL AND status IN ('in-queue', 'not-ready-to-queue', 'waiting-for-next-attempt');
CREATE UNIQUE INDEX deliveries_one_per_reader ON deliveries (lane_id, subscriber_id, COALESCE(message_id, 0))
    WHERE subscriber_id IS NOT NULL;
CREATE INDEX deliveries_to_address ON deliveries (email_key, message_id) WHERE message_id IS NOT NULL;
CREATE INDEX deliveries_of_message ON deliveries (message_id) WHERE message_id IS NOT NULL;

-- Deliveries that a restore holds back, with the times that they had.
CREATE TABLE held (
    delivery_id INTEGER_KEY,
    due_at BIGINT
);

CREATE TABLE attempts (
    delivery_id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    account_id BIGINT,
    started_at BIGINT NOT NULL,
    micros BIGINT NOT NULL,
    stage TEXT NOT NULL,
    verdict TEXT NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (delivery_id, version)
) CLUSTERED;

-- Claims per ten minutes, where a daily quota or cap applies. Organisation 0 is all together.
CREATE TABLE quota_use (
    account_id BIGINT NOT NULL,
    organisation_id BIGINT NOT NULL,
    step BIGINT NOT NULL,
    used BIGINT NOT NULL,
    PRIMARY KEY (account_id, organisation_id, step)
) CLUSTERED;

-- Messages

-- What lists show and search by. A message's status is that of its deliveries.
CREATE TABLE messages (
    id ID,
    external_id TEXT NOT NULL UNIQUE,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    tag TEXT,
    tracked BOOLEAN NOT NULL,
    record TEXT NOT NULL,                       -- JSON: addresses, subject, kind and the like
    revision BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX messages_of_organisation ON messages (organisation_id, id);
CREATE INDEX messages_by_tag ON messages (organisation_id, tag, id) WHERE tag IS NOT NULL;

-- All that a redelivery needs, as JSON: here if it is small, else in a blob.
CREATE TABLE message_bodies (
    message_id INTEGER_KEY,
    content TEXT,
    blob_id BIGINT
);

CREATE TABLE message_links (
    message_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (message_id, number)
);

-- What the unsubscribe link of a marketing message needs, once the message has been pruned.
CREATE TABLE former_recipients (
    id INTEGER_KEY,                             -- of the delivery
    organisation_id BIGINT NOT NULL,
    subscriber_id BIGINT,
    email TEXT                                  -- unless she is a subscriber
);

CREATE TABLE idempotency_keys (
    organisation_id BIGINT NOT NULL,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    answer TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (organisation_id, key)
);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

-- Each row is one version.
CREATE TABLE templates (
    organisation_id BIGINT NOT NULL,            -- 0: the platform's
    name TEXT NOT NULL,
    locale TEXT NOT NULL,
    version BIGINT NOT NULL,
    kind TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    subject TEXT NOT NULL,
    html TEXT NOT NULL,
    text TEXT,
    PRIMARY KEY (organisation_id, name, locale, version)
);

CREATE TABLE rules (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    event_type TEXT NOT NULL,
    condition TEXT,
    template TEXT NOT NULL,
    delay BIGINT NOT NULL,                      -- seconds
    sender TEXT,
    enabled BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX rules_of_organisation ON rules (organisation_id, event_type, id);

-- Newsletters

CREATE TABLE newsletters (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    name TEXT NOT NULL,
    sender TEXT NOT NULL,
    account_id BIGINT REFERENCES accounts,
    description TEXT,
    slug TEXT NOT NULL UNIQUE,
    signup BOOLEAN NOT NULL DEFAULT TRUE,
    archive BOOLEAN NOT NULL DEFAULT FALSE,
    tracking BOOLEAN NOT NULL DEFAULT TRUE,
    created_at BIGINT NOT NULL
);
CREATE INDEX newsletters_of_organisation ON newsletters (organisation_id, id);

-- The names of the fields that any reader of a newsletter has been given.
CREATE TABLE newsletter_fields (
    newsletter_id BIGINT NOT NULL REFERENCES newsletters,
    name TEXT NOT NULL,
    PRIMARY KEY (newsletter_id, name)
) CLUSTERED;

CREATE TABLE subscribers (
    id ID,
    newsletter_id BIGINT NOT NULL REFERENCES newsletters,
    email TEXT NOT NULL,
    email_key TEXT NOT NULL,
    name TEXT,
    fields TEXT NOT NULL,                       -- a JSON object
    tags TEXT NOT NULL,                         -- each between line breaks
    locale TEXT,
    status TEXT NOT NULL,
    status_since BIGINT NOT NULL,
    was_active BOOLEAN NOT NULL DEFAULT FALSE,  -- before that
    import_id BIGINT,                           -- the last import that held this reader
    created_at BIGINT NOT NULL,                 -- when she joined; this and the rest begin her consent history
    first_status TEXT NOT NULL,
    via TEXT NOT NULL,
    consent_ip TEXT,
    left_at BIGINT
);
CREATE UNIQUE INDEX subscribers_by_address ON subscribers (newsletter_id, email_key);
CREATE INDEX subscribers_of_newsletter ON subscribers (newsletter_id, id);

CREATE TABLE consents (
    id ID,
    subscriber_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    status TEXT NOT NULL,
    via TEXT NOT NULL,
    ip TEXT
);
CREATE INDEX consents_of_subscriber ON consents (subscriber_id);

-- Each use of a sign-up form, with what was typed. That becomes the reader's only when she confirms.
CREATE TABLE signups (
    token_hash TEXT PRIMARY KEY,
    subscriber_id BIGINT NOT NULL,
    name TEXT,
    locale TEXT NOT NULL,
    client TEXT NOT NULL,
    mailed BOOLEAN NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX signups_of_subscriber ON signups (subscriber_id, at);
CREATE INDEX signups_by_age ON signups (at);
CREATE INDEX signups_of_client ON signups (client, at);

CREATE TABLE erasures (
    organisation_id BIGINT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (organisation_id, hash)
) CLUSTERED;

CREATE TABLE segments (
    id ID,
    newsletter_id BIGINT NOT NULL REFERENCES newsletters,
    name TEXT NOT NULL,
    filter TEXT NOT NULL                        -- JSON
);
CREATE INDEX segments_of_newsletter ON segments (newsletter_id, id);

CREATE TABLE images (
    name TEXT PRIMARY KEY,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    blob_id BIGINT NOT NULL
);

CREATE TABLE imports (
    id ID,
    newsletter_id BIGINT NOT NULL REFERENCES newsletters,
    status TEXT NOT NULL,
    blob_id BIGINT NOT NULL,                    -- the file, kept until the import ends
    options TEXT NOT NULL,                      -- JSON
    dry_run BOOLEAN NOT NULL,
    total BIGINT,
    created BIGINT NOT NULL DEFAULT 0,
    updated BIGINT NOT NULL DEFAULT 0,
    duplicates BIGINT NOT NULL DEFAULT 0,
    rejected BIGINT NOT NULL DEFAULT 0,
    kept_out BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    created_at BIGINT NOT NULL
);

CREATE TABLE import_rejections (
    import_id BIGINT NOT NULL REFERENCES imports,
    number BIGINT NOT NULL,                     -- of the row among all that were read
    file TEXT NOT NULL,
    line BIGINT NOT NULL,
    reason TEXT NOT NULL,
    cells TEXT NOT NULL,
    PRIMARY KEY (import_id, number)
) CLUSTERED;

CREATE TABLE issues (
    id ID,
    newsletter_id BIGINT NOT NULL REFERENCES newsletters,
    subject TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    preheader TEXT,
    segments TEXT NOT NULL,                     -- JSON: the ids to include and to exclude
    public BOOLEAN,                             -- NULL: if it is for everyone
    audience TEXT,                              -- JSON: their filters as they were at the press
    tracked BOOLEAN NOT NULL DEFAULT FALSE,
    retrying TEXT,                              -- who else is to be queued again when it next starts
    resumed_at BIGINT NOT NULL DEFAULT 0,
    reported_at BIGINT NOT NULL DEFAULT 0,
    scheduled_at BIGINT,
    lane_id BIGINT UNIQUE REFERENCES lanes,     -- set by the one claim on the issue
    started_at BIGINT,                          -- and the cut-off of its list
    sender TEXT,                                -- the newsletter's, when it was last started
    frozen_to BIGINT NOT NULL DEFAULT 0,        -- the last subscriber looked at
    frozen BOOLEAN NOT NULL DEFAULT FALSE,
    closed_at BIGINT,
    created_at BIGINT NOT NULL
);
CREATE INDEX issues_of_newsletter ON issues (newsletter_id, id);
CREATE INDEX issues_running ON issues (id) WHERE lane_id IS NOT NULL AND closed_at IS NULL;

CREATE TABLE issue_bodies (
    issue_id BIGINT PRIMARY KEY REFERENCES issues,
    format TEXT NOT NULL,
    source TEXT NOT NULL,
    required_fields TEXT NOT NULL,              -- merge fields without a default, with spaces between
    rendition TEXT,                             -- made when the send starts
    web_page TEXT                               -- made on the first visit
);

CREATE TABLE cards (
    issue_id BIGINT PRIMARY KEY REFERENCES issues,
    png BYTES NOT NULL
);

CREATE TABLE links (
    issue_id BIGINT NOT NULL REFERENCES issues,
    number BIGINT NOT NULL,
    target TEXT NOT NULL,                       -- JSON: text and merge fields
    PRIMARY KEY (issue_id, number)
);

-- What happened after the hand-over. Repeats of one event are counted in its row.
CREATE TABLE events (
    lane_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    delivery_id BIGINT NOT NULL,
    link BIGINT NOT NULL,                       -- 0 unless it is a click
    times BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    words TEXT,                                 -- of the receiving server, if it is bad news
    PRIMARY KEY (lane_id, kind, delivery_id, link)
) CLUSTERED;

-- The ids that providers gave to what they took, for the accounts whose events we hear.
CREATE TABLE provider_ids (
    account_id BIGINT NOT NULL,
    provider_id TEXT NOT NULL,
    delivery_id BIGINT NOT NULL,
    PRIMARY KEY (account_id, provider_id)
) CLUSTERED;
CREATE INDEX provider_ids_of_delivery ON provider_ids (delivery_id);

-- Feedback that could not be read, or matched to a delivery.
CREATE TABLE unmatched (
    id ID,
    account_id BIGINT NOT NULL REFERENCES accounts,
    fingerprint TEXT NOT NULL,
    shown BOOLEAN NOT NULL,                     -- the rest is good news, kept only in case it came early
    kind TEXT,                                  -- NULL: it could not be read
    recipient TEXT,
    provider_id TEXT,
    words TEXT NOT NULL,
    source TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    UNIQUE (account_id, fingerprint)
);
CREATE INDEX unmatched_of_account ON unmatched (account_id, shown, id);
CREATE INDEX unmatched_by_provider_id ON unmatched (account_id, provider_id) WHERE provider_id IS NOT NULL;

-- Mailgun signs a token and not its event, so each token counts once.
CREATE TABLE used_tokens (
    account_id BIGINT NOT NULL,
    token TEXT NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (account_id, token)
) CLUSTERED;
CREATE INDEX used_tokens_by_age ON used_tokens (used_at);

-- Outgoing webhooks

CREATE TABLE webhooks (
    id ID,
    organisation_id BIGINT NOT NULL REFERENCES organisations,
    url TEXT NOT NULL,                          -- without its password
    sealed_url BYTES NOT NULL,
    sealed_secret BYTES NOT NULL,
    trusted BOOLEAN NOT NULL,                   -- an operator entered the URL
    topics TEXT NOT NULL,                       -- each between spaces
    enabled BOOLEAN NOT NULL,
    reason TEXT,                                -- why it disabled itself
    resting_until BIGINT NOT NULL DEFAULT 0,    -- it has asked for a pause
    created_at BIGINT NOT NULL
);
CREATE INDEX webhooks_of_organisation ON webhooks (organisation_id, id);

-- The outbox. A call names its delivery or subscriber, whose address is read when it is made.
CREATE TABLE webhook_calls (
    id ID,
    webhook_id BIGINT NOT NULL,
    topic TEXT NOT NULL,
    delivery_id BIGINT,
    subscriber_id BIGINT,
    occasion BIGINT NOT NULL DEFAULT 0,         -- tells apart the calls of one topic about one delivery
    data TEXT NOT NULL,                         -- JSON
    status TEXT NOT NULL DEFAULT 'pending',
    due_at BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,         -- since it was made or replayed
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX webhook_calls_once ON webhook_calls (delivery_id, webhook_id, topic, occasion) WHERE delivery_id IS NOT NULL;
CREATE INDEX webhook_calls_of_webhook ON webhook_calls (webhook_id, id);
CREATE INDEX webhook_calls_due ON webhook_calls (webhook_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX webhook_calls_failed ON webhook_calls (webhook_id, id) WHERE status = 'failed';

CREATE TABLE webhook_attempts (
    call_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    micros BIGINT NOT NULL,
    http_status BIGINT,
    reply TEXT NOT NULL,
    PRIMARY KEY (call_id, at)
) CLUSTERED;
