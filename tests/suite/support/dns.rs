//! A DNS server on loopback that knows the records that a test publishes, and says that no other name exists.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

/// The name, the type and the data of each.
type Records = Vec<(String, u8, Vec<u8>)>;

const A: u8 = 1;
const TXT: u8 = 16;

pub struct Dns {
    pub address: SocketAddr,
    records: Arc<Mutex<Records>>,
    _answering: AbortOnDropHandle<()>,
}

impl Dns {
    pub async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, records) = (socket.local_addr().unwrap(), Arc::<Mutex<Records>>::default());
        let known = records.clone();
        let answering = tokio::spawn(async move {
            let mut query = [0; 1500];
            loop {
                let (_, client) = socket.recv_from(&mut query).await.unwrap();
                let reply = answer(&query, &known.lock());
                socket.send_to(&reply, client).await.unwrap();
            }
        });
        Self { address, records, _answering: AbortOnDropHandle::new(answering) }
    }

    pub fn publish(&self, name: &str, text: &str) {
        let strings = text.as_bytes().chunks(255).flat_map(|string| [&[string.len() as u8], string].concat());
        self.records.lock().push((name.into(), TXT, strings.collect()));
    }

    pub fn point_at_loopback(&self, name: &str) {
        self.records.lock().push((name.into(), A, Ipv4Addr::LOCALHOST.octets().into()));
    }

    pub fn withdraw(&self, name: &str) {
        self.records.lock().retain(|(known, ..)| known != name);
    }
}

/// The layout is that of RFC 1035, section 4.1.
fn answer(query: &[u8], records: &Records) -> Vec<u8> {
    let (mut labels, mut at) = (Vec::new(), 12);
    while query[at] > 0 {
        labels.push(String::from_utf8_lossy(&query[at + 1..=at + usize::from(query[at])]).to_lowercase());
        at += usize::from(query[at]) + 1;
    }
    let named: Vec<_> = records.iter().filter(|(name, ..)| *name == labels.join(".")).collect();
    let found: Vec<_> = named.iter().filter(|(_, kind, _)| *kind == query[at + 2]).collect();
    let flags_and_counts = [0x81, if named.is_empty() { 0x83 } else { 0x80 }, 0, 1, 0, found.len() as u8, 0, 0, 0, 0];
    let mut reply = [&query[..2], &flags_and_counts, &query[12..at + 5]].concat();
    for (_, kind, data) in found {
        reply.extend([0xc0, 12, 0, *kind, 0, 1, 0, 0, 0, 60]);
        reply.extend((data.len() as u16).to_be_bytes());
        reply.extend(data);
    }
    reply
}
