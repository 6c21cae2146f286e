//! The SMTP door, for a client that is not on this machine. Each connection is on loopback, and the server is
//! told that it comes from elsewhere.

use std::net::SocketAddr;
use std::sync::Arc;

use postrider::mail::Address;
use postrider::smtp_in::{Desk, Mail, Options, Reply, serve_each};
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

/// Lets anyone in, so that a refusal is the protocol's.
struct Open;

#[async_trait::async_trait]
impl Desk for Open {
    type Client = ();

    async fn log_in(&self, _: &str) -> Result<(), Reply> {
        Ok(())
    }

    async fn check_recipient(&self, _: Option<&()>, _: Option<&Address>, _: &Address) -> Result<(), Reply> {
        Ok(())
    }

    async fn take(&self, _: Option<&()>, _: Mail) -> Result<String, Reply> {
        Ok("Taken".into())
    }
}

async fn from_afar(tls: Option<TlsAcceptor>) -> (Smtp, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut smtp = Smtp(BufReader::new(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap()));
    let serving = tokio::spawn(async move {
        let next = || async { (listener.accept().await.unwrap().0, SocketAddr::from(([10, 0, 0, 5], 4000))) };
        serve_each(next, Options { tls, ..Options::new("mail.example.com", 1000, 1) }, Open, Default::default()).await;
    });
    smtp.reply().await;
    (smtp, AbortOnDropHandle::new(serving))
}

async fn assert_takes_no_password(smtp: &mut Smtp) {
    assert_lacks(&smtp.say("EHLO client.example").await, "AUTH");
    assert_has(&smtp.log_in("secret").await, "538 5.7.11");
    assert_has(&smtp.say("AUTH LOGIN").await, "538 5.7.11");
}

#[tokio::test]
async fn a_password_from_another_machine_is_taken_only_after_starttls() {
    assert_takes_no_password(&mut from_afar(None).await.0).await;

    let keys = rcgen::generate_simple_self_signed(["mail.example.com".to_string()]).unwrap();
    let (certificate, key) = (keys.cert.der().clone(), keys.signing_key.serialize_der().try_into().unwrap());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let server = rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let server = server.unwrap().with_no_client_auth().with_single_cert(vec![certificate.clone()], key).unwrap();
    let (mut smtp, _serving) = from_afar(Some(Arc::new(server).into())).await;
    assert_takes_no_password(&mut smtp).await;
    assert_has(&smtp.say("STARTTLS").await, "220");

    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate).unwrap();
    let client = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let client = TlsConnector::from(Arc::new(client.with_root_certificates(roots).with_no_client_auth()));
    let secured = client.connect("mail.example.com".try_into().unwrap(), smtp.0.into_inner()).await.unwrap();
    let mut smtp = Smtp(BufReader::new(secured));
    assert_has(&smtp.say("EHLO client.example").await, "AUTH PLAIN LOGIN");
    assert_has(&smtp.log_in("secret").await, "235");
}
