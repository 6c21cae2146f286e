//! The sink's other face: as much of SES's HTTP API as sending needs.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::content::reader_number;
use crate::http_client::read_message;
use crate::sink::{Tally, lock};

const STANDING: &str = r#"{"SendQuota": {"Max24HourSend": -1, "MaxSendRate": 1000000, "SentLast24Hours": 0},
                           "ProductionAccessEnabled": true, "SendingEnabled": true}"#;
const RECIPIENT: &[u8] = br#""ToAddresses":[""#;

pub async fn converse(socket: TcpStream, tally: Arc<Mutex<Tally>>) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let (head, body) = read_message(&mut socket).await?;
        let recipient = memchr::memmem::rfind(&body, RECIPIENT).map(|at| &body[at + RECIPIENT.len()..]);
        if let Some(number) = recipient.and_then(reader_number) {
            lock(&tally).count(number, body.len() / 4 * 3);
        }
        let taken = format!(r#"{{"MessageId": "{:032x}-000000"}}"#, fastrand::u128(..));
        let answer = if head.starts_with("GET") { STANDING } else { &taken };
        socket
            .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{answer}", answer.len()).as_bytes())
            .await?;
    }
}
