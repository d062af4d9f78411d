//! Each story ends in a real handshake, which rustls verifies against the root alone.

mod ciphers;
mod clocks;
mod damage;
mod field_reports;
mod names;
mod site;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

use super::Certificates;
use super::certificate::{Certificate, Pem};
use super::testing::{Pi, day, device};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn handshake(
    client: ClientConfig,
    server: Arc<ServerConfig>,
    host: &str,
) -> Result<Connection, rustls::Error> {
    let host = host.to_owned().try_into().unwrap();
    let mut client = Connection::from(ClientConnection::new(client.into(), host)?);
    let mut server = Connection::from(ServerConnection::new(server)?);
    while client.is_handshaking() || server.is_handshaking() {
        deliver(&mut client, &mut server)?;
        deliver(&mut server, &mut client)?;
    }
    Ok(client)
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut wire = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut wire).unwrap();
    }
    let mut unread = &wire[..];
    while !unread.is_empty() {
        to.read_tls(&mut unread).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}

/// The chain that a device with `root_pem` accepts for `host`, on the true day `number`.
fn visit_trusting(
    root_pem: &str,
    server: &Certificates,
    host: &str,
    number: i64,
) -> Result<Vec<Vec<u8>>, rustls::Error> {
    let client = handshake(device(root_pem, day(number)), server.server_config(), host)?;
    Ok(client.peer_certificates().unwrap().iter().map(|der| der.to_vec()).collect())
}

fn visit(server: &Certificates, host: &str, number: i64) -> Result<Vec<Vec<u8>>, rustls::Error> {
    visit_trusting(&server.root_pem(), server, host, number)
}

/// What the periodic look does.
async fn look(server: &Arc<Certificates>) {
    server.look(Duration::ZERO).await;
}

fn stored(pi: &Pi, name: &str) -> Certificate {
    Pem::read(&pi.path(name)).unwrap().certificates().unwrap().remove(0)
}

fn text(pi: &Pi, name: &str) -> String {
    fs::read_to_string(pi.path(name)).unwrap()
}

#[track_caller]
fn assert_warns(server: &Certificates, words: &[&str]) {
    let warnings = server.status().warnings;
    let found = warnings.iter().any(|warning| words.iter().all(|word| warning.contains(word)));
    assert!(found, "no warning with {words:?} in {warnings:?}");
}

#[track_caller]
fn assert_calm(server: &Certificates) {
    assert_eq!(server.status().warnings, Vec::<String>::new());
}

#[track_caller]
fn assert_refuses(pi: &Pi, words: &[&str]) {
    let message = pi.try_boot().err().expect("it should not start").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in: {message}");
}
