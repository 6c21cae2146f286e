-- The people who sign in. A member is one of them only once an invitation has been accepted: having
-- the same address proves nothing, since whoever invites an address can also use the link.
CREATE TABLE people (
    id ID,
    email TEXT NOT NULL,
    email_key TEXT NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    sealed_totp BYTES,
    totp_step BIGINT NOT NULL DEFAULT 0,        -- of the last code used, which never works again
    last_member_id BIGINT,                      -- where the next session starts
    created_at BIGINT NOT NULL
);

ALTER TABLE members ADD COLUMN person_id BIGINT REFERENCES people;
CREATE INDEX members_of_person ON members (person_id);

CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    person_id BIGINT NOT NULL REFERENCES people,
    member_id BIGINT,                           -- the organisation that it is in
    needs_code BOOLEAN NOT NULL,                -- only the password has been given so far
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_of_person ON sessions (person_id);

CREATE TABLE recovery_codes (
    person_id BIGINT NOT NULL REFERENCES people,
    hash TEXT NOT NULL,
    PRIMARY KEY (person_id, hash)
) CLUSTERED;

-- Links that set a server up, invite a member or reset a password.
CREATE TABLE tickets (
    hash TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    subject BIGINT NOT NULL,                    -- a member or a person, as the purpose says
    expires_at BIGINT NOT NULL
);

-- Recent tries at a password or a code that failed, or have yet to succeed.
CREATE TABLE guesses (
    key TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX guesses_by_key ON guesses (key, at);
CREATE INDEX guesses_by_age ON guesses (at);

-- Who last wrote an issue's content. An edit names the revision that it started from.
ALTER TABLE issues ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE issues ADD COLUMN edited_by TEXT;
ALTER TABLE issues ADD COLUMN edited_at BIGINT NOT NULL DEFAULT 0;

-- What an editor last typed, for as long as it does not render and so cannot be the issue's content.
CREATE TABLE unfinished_issues (
    issue_id BIGINT PRIMARY KEY REFERENCES issues,
    subject TEXT NOT NULL,
    preheader TEXT NOT NULL,
    format TEXT NOT NULL,
    source TEXT NOT NULL,
    fault TEXT NOT NULL
);

ALTER TABLE imports ADD COLUMN columns TEXT NOT NULL DEFAULT '[]';    -- JSON: what its first table has
ALTER TABLE imports ADD COLUMN kept_until BIGINT NOT NULL DEFAULT 0;  -- the file of a finished dry run
CREATE INDEX imports_of_newsletter ON imports (newsletter_id, id);
