-- The slugs that a newsletter has had. Forms and links on other sites still name them.
CREATE TABLE former_slugs (
    slug TEXT PRIMARY KEY,
    newsletter_id BIGINT NOT NULL REFERENCES newsletters
);

ALTER TABLE tickets ADD COLUMN mail TEXT;       -- the external id of the message that carries its link
