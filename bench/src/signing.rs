//! What a signed send needs, and what it is measured against.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use serde_json::json;
use tokio::net::UdpSocket;

use crate::product::Api;

/// RSA-2048 signatures a second, on every core, with nothing else to do.
pub fn bare_rate() -> anyhow::Result<f64> {
    const FOR: Duration = Duration::from_secs(2);
    let (key, began) = (KeyPair::generate(KeySize::Rsa2048)?, Instant::now());
    let sign = || key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), b"headers", &mut [0; 256]);
    let count = || std::iter::from_fn(|| sign().ok()).take_while(|()| began.elapsed() < FOR).count();
    let cores = std::thread::available_parallelism()?.get();
    let total: usize = std::thread::scope(|scope| {
        Vec::from_iter((0..cores).map(|_| scope.spawn(count))).into_iter().filter_map(|thread| thread.join().ok()).sum()
    });
    Ok(total as f64 / FOR.as_secs_f64())
}

/// A DNS server that gives one TXT record for every name.
pub struct NameServer(UdpSocket);

impl NameServer {
    pub async fn start() -> anyhow::Result<(Self, SocketAddr)> {
        let socket = UdpSocket::bind("127.0.0.1:0").await?;
        let address = socket.local_addr()?;
        Ok((Self(socket), address))
    }

    /// Adds the readers' sender's domain, and publishes its key until that is verified.
    pub async fn verify(&self, api: &Api) -> anyhow::Result<()> {
        let domain = api.post("/organisations/1/domains", json!({"name": "example.com"})).await?;
        let (check, record) = (format!("/domains/{}/check", domain["id"]), domain["records"][0]["value"].as_str());
        let checked = tokio::select! {
            checked = api.post(&check, json!({})) => checked?,
            Err(error) = self.answer(record.context("the domain has no key")?) => return Err(error),
        };
        ensure!(checked["verified"] == true, "the domain is not verified: {checked}");
        Ok(())
    }

    async fn answer(&self, record: &str) -> anyhow::Result<()> {
        let strings: Vec<u8> =
            record.as_bytes().chunks(255).flat_map(|part| [&[part.len() as u8], part].concat()).collect();
        let answer =
            [&[0xc0, 12, 0, 16, 0, 1, 0, 0, 0, 60][..], &(strings.len() as u16).to_be_bytes(), &strings].concat();
        let mut query = [0; 1500];
        loop {
            let (_, client) = self.0.recv_from(&mut query).await?;
            let question = &query[12..12 + memchr::memchr(0, &query[12..]).context("the query has no name")? + 5];
            self.0
                .send_to(&[&query[..2], &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0], question, &answer].concat(), client)
                .await?;
        }
    }
}
