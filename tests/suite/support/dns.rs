//! A DNS server on loopback that knows a few TXT records, and says that no other name exists.

use std::net::SocketAddr;

use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

pub struct Dns {
    pub address: SocketAddr,
    _answering: AbortOnDropHandle<()>,
}

impl Dns {
    pub async fn start(records: &'static [(&str, &str)]) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let answering = tokio::spawn(async move {
            let mut query = [0; 1500];
            loop {
                let (_, client) = socket.recv_from(&mut query).await.unwrap();
                socket.send_to(&answer(&query, records), client).await.unwrap();
            }
        });
        Self { address, _answering: AbortOnDropHandle::new(answering) }
    }
}

/// The layout is that of RFC 1035, section 4.1.
fn answer(query: &[u8], records: &[(&str, &str)]) -> Vec<u8> {
    let (mut labels, mut at) = (Vec::new(), 12);
    while query[at] > 0 {
        labels.push(String::from_utf8_lossy(&query[at + 1..=at + usize::from(query[at])]).to_lowercase());
        at += usize::from(query[at]) + 1;
    }
    let found = records.iter().find(|(name, _)| *name == labels.join("."));
    let flags_and_counts =
        [0x81, if found.is_some() { 0x80 } else { 0x83 }, 0, 1, 0, u8::from(found.is_some()), 0, 0, 0, 0];
    let mut reply = [&query[..2], &flags_and_counts, &query[12..at + 5]].concat();
    if let Some((_, text)) = found {
        reply.extend([0xc0, 12, 0, 16, 0, 1, 0, 0, 0, 60, 0, text.len() as u8 + 1, text.len() as u8]);
        reply.extend(text.bytes());
    }
    reply
}
