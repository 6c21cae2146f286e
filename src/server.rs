//! Wires the parts together into a running server, and stops them in order.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::feedback::{mailbox, unmatched};
use crate::jobs::{self, Job};
use crate::newsletters::editions::Editions;
use crate::newsletters::{close_out, import, launch, report, send};
use crate::node::Node;
use crate::operations::{hold, pruning};
use crate::queue::{Composer, Lane, Picked, Queue};
use crate::settings::Settings;
use crate::submission::{self, Submission};
use crate::tenancy::{accounts, domains};
use crate::transport::Outgoing;
use crate::{blobs, messages, smtp_in, webhooks};

pub struct Server {
    pub app: App,
    node: Node,
    queue: Queue,
    /// Each finishes the requests that it has when `closing` is cancelled.
    doors: JoinSet<()>,
    closing: CancellationToken,
    /// Safe to stop anywhere.
    background: JoinSet<()>,
}

impl Server {
    pub async fn start(mut settings: Settings, clock: Clock) -> anyhow::Result<Self> {
        let listener = listen(&mut settings.listen).await?;
        let submission = match &mut settings.smtp_listen {
            Some(address) => Some((listen(address).await?, submission::options(&settings)?)),
            None => None,
        };
        let app = App::open(settings, clock).await?;
        let node = Node::join(&app).await?;
        if app.settings.paused {
            let tx = app.store.write().await?;
            hold::set_paused(&tx, Some("a server was started with the setting `paused`")).await?;
            tx.commit().await?;
        }
        pruning::start(&app).await?;
        let queue =
            Queue::start(&app, &node, Contents { app: app.clone(), editions: Editions::new(app.clone()) }).await?;

        let mut background = JoinSet::new();
        let handles = (app.clone(), queue.clone());
        background
            .spawn(jobs::run(app.clone(), node.clone(), move |job| run_job(handles.0.clone(), handles.1.clone(), job)));
        background.spawn(close_out::run(app.clone()));
        let hearing = app.clone();
        background.spawn(async move { hearing.store.hear_others().await });

        let (mut doors, closing) = (JoinSet::new(), CancellationToken::new());
        doors.spawn(crate::http::serve(app.clone(), listener, closing.clone()));
        if let Some((listener, options)) = submission {
            doors.spawn(smtp_in::serve(listener, options, Submission(app.clone()), closing.clone()));
        }
        Ok(Self { app, node, queue, doors, closing, background })
    }

    /// Stops without leaving any delivery in doubt, unless a provider takes too long to answer.
    pub async fn stop(mut self) {
        self.closing.cancel();
        let doors_closed = async { while self.doors.join_next().await.is_some() {} };
        let _ = tokio::join!(self.queue.stop(), tokio::time::timeout(self.app.settings.shutdown_timeout, doors_closed));
        self.doors.shutdown().await;
        self.background.shutdown().await;

        let left = async {
            let tx = self.app.store.write().await?;
            self.node.leave(&tx).await?;
            tx.commit().await?;
            self.app.store.close().await;
            Result::<()>::Ok(())
        };
        if let Ok(Err(error)) = tokio::time::timeout(self.app.settings.shutdown_timeout, left).await {
            tracing::error!(%error, "cannot record that this node has left");
        }
    }
}

/// Port 0 in `address` becomes the port that was given out.
async fn listen(address: &mut SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(*address).await.with_context(|| format!("cannot listen on {address}"))?;
    *address = listener.local_addr()?;
    Ok(listener)
}

async fn run_job(app: App, queue: Queue, job: Job) -> Result<()> {
    match job {
        Job::Probe(account) => queue.probe(account).await,
        Job::AlertOwners(account) => messages::notices::alert_owners(&app, account).await,
        Job::StartScheduled(issue) => send::start_scheduled(&app, issue).await,
        Job::Launch(issue) => launch::run(&app, issue).await,
        Job::Report(issue) => report::mail(&app, issue).await,
        Job::ReadStanding(account) => accounts::read_standing(&app, account).await,
        Job::ReadMailbox(account) => mailbox::read(&app, account).await,
        Job::MatchEarly(account) => unmatched::match_early(&app, account).await,
        Job::CheckDomain(domain) => domains::check_again(&app, domain).await,
        Job::CallWebhook(webhook) => webhooks::call_due(&app, webhook).await,
        Job::DropWebhook(webhook) => webhooks::calls::drop_all(&app, webhook).await,
        Job::Prune => pruning::run(&app).await,
        Job::DropBlob(blob) => blobs::delete(&app, blob).await,
        Job::Import(import) => import::run(&app, import).await,
    }
}

/// Gives the queue the bytes of issues and of messages.
struct Contents {
    app: App,
    editions: Editions,
}

#[async_trait::async_trait]
impl Composer for Contents {
    async fn compose(&self, lane: &Lane, delivery: &Picked) -> Result<Outgoing> {
        match (delivery.subscriber_id, delivery.message_id) {
            (Some(subscriber), None) => self.editions.compose(lane, delivery, subscriber).await,
            (_, Some(message)) => messages::copies::compose(&self.app, lane, delivery, message).await,
            _ => Err(Error::NotFound("content")),
        }
    }

    async fn look_ahead(&self, deliveries: Vec<&mut Picked>) {
        // A failure shows again when each is composed, where it is dealt with.
        let _ = messages::ready::look_ahead(&self.app, deliveries).await;
    }
}
