//! A connection to a provider, whichever protocol it speaks.

use super::{Answer, Dialer, Endpoint, Outgoing, Standing, Transcript, ses, smtp};

pub struct Session {
    protocol: Protocol,
    transactions: u64,
}

enum Protocol {
    Smtp(Box<smtp::Session>),
    Ses(Box<ses::Session>),
}

impl Session {
    /// Only a `trusted` endpoint may be at a private address.
    pub async fn open(dialer: &Dialer, endpoint: &Endpoint, trusted: bool, log: Transcript) -> Result<Self, Answer> {
        let protocol = match &endpoint.ses {
            Some(ses) => Protocol::Ses(ses::Session::open(dialer, endpoint, ses, trusted, log).await?.into()),
            None => Protocol::Smtp(smtp::Session::open(dialer, endpoint, trusted, log).await?.into()),
        };
        Ok(Self { protocol, transactions: 0 })
    }

    /// Whether another transaction can be tried on it.
    pub fn is_open(&self) -> bool {
        match &self.protocol {
            Protocol::Smtp(smtp) => smtp.is_open(),
            Protocol::Ses(ses) => ses.is_open(),
        }
    }

    /// Whether it is in its first transaction. Only then does a failure prove an outage, since a
    /// server may close a connection that is old or idle whenever it likes.
    pub fn is_fresh(&self) -> bool {
        self.transactions <= 1
    }

    /// Whether it can wait in a pool: open, with nothing under way and no word of goodbye.
    pub fn is_idle(&mut self) -> bool {
        match &mut self.protocol {
            Protocol::Smtp(smtp) => smtp.is_idle(),
            Protocol::Ses(ses) => ses.is_open(),
        }
    }

    pub fn can_pipeline(&self) -> bool {
        matches!(&self.protocol, Protocol::Smtp(smtp) if smtp.can_pipeline())
    }

    /// Takes `mail` as far as it can go with nothing sent that could be delivered.
    pub async fn prepare(&mut self, mail: &Outgoing) -> Result<(), Answer> {
        self.transactions += 1;
        let prepared = match &mut self.protocol {
            Protocol::Smtp(smtp) => smtp.prepare(mail).await,
            Protocol::Ses(ses) => ses.prepare(mail).await,
        };
        prepared.map_err(|refusal| refusal.clear_sender(mail))
    }

    /// Hands `mail` over. If there is a `next`, it may be begun too, and must be the next to be prepared.
    pub async fn commit(&mut self, mail: &Outgoing, next: Option<&Outgoing>) -> Answer {
        let answer = match &mut self.protocol {
            Protocol::Smtp(smtp) => smtp.commit(mail, next).await,
            Protocol::Ses(ses) => ses.commit(mail).await,
        };
        answer.clear_sender(mail)
    }

    /// Both halves, for a mail that has no row to claim.
    pub async fn send(&mut self, mail: &Outgoing) -> Answer {
        match self.prepare(mail).await {
            Ok(()) => self.commit(mail, None).await,
            Err(refusal) => refusal,
        }
    }

    /// What the provider says of the account's limits, if its protocol has a way to ask.
    pub async fn standing(&mut self) -> Result<Option<Standing>, Answer> {
        match &mut self.protocol {
            Protocol::Smtp(_) => Ok(None),
            Protocol::Ses(ses) => ses.standing().await.map(Some),
        }
    }

    /// Closes the socket without a word, so that a replacement is not one connection too many.
    pub async fn hang_up(&mut self) {
        match &mut self.protocol {
            Protocol::Smtp(smtp) => smtp.hang_up().await,
            Protocol::Ses(ses) => ses.hang_up(),
        }
    }

    pub async fn close(self) {
        if let Protocol::Smtp(smtp) = self.protocol {
            smtp.close().await;
        }
    }
}
