//! One id type per table, so that an id cannot be used for the wrong kind of thing.

macro_rules! ids {
    ($($name:ident),* $(,)?) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, sqlx::Type, utoipa::ToSchema)]
        #[sqlx(transparent)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids!(
    AccountId,
    BlobId,
    DeliveryId,
    DomainId,
    ImportId,
    IssueId,
    KeyId,
    LaneId,
    MemberId,
    MessageId,
    NewsletterId,
    NodeId,
    OrganisationId,
    PersonId,
    RuleId,
    SegmentId,
    SubscriberId,
    SuppressionId,
    UnmatchedId,
    WebhookCallId,
    WebhookId,
);
