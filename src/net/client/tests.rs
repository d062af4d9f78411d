use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::limits::model::CONNECT_TIMEOUT;
use crate::net::test_server::{Answer, TestServer, serve};

async fn get(client: &Client, url: &str) -> Result<Response, NetError> {
    client.send(Method::GET, &Url::parse(url).unwrap(), HeaderMap::new(), Pipe::default()).await
}

/// An echo server for `127.0.0.1`. Returns its port and its certificate.
async fn tls_server() -> (u16, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = ServerConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            if let Ok(tls) = acceptor.accept(tcp).await {
                serve(tls, |seen| Answer::chunked(seen.body, 5000)).await.unwrap();
            }
        }
    });
    (port, made.cert.pem())
}

#[tokio::test]
async fn tls_trusts_the_ca_file_as_windows_saves_it() {
    let (port, pem) = tls_server().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
    let client = Client::new(Some(file.path().into()), false, Proxy::default());
    let url = Url::parse(&format!("https://127.0.0.1:{port}")).unwrap();

    let sent = "0123456789".repeat(50_000);
    let body = Pipe::whole(sent.clone());
    let mut response = client.send(Method::POST, &url, HeaderMap::new(), body).await.unwrap();
    assert_eq!(response.whole(sent.len()).await.unwrap(), sent.as_bytes());

    let wrong_name = get(&client, &format!("https://localhost:{port}")).await.err().unwrap();
    assert!(wrong_name.to_string().contains("not valid for name"), "{wrong_name}");
}

#[tokio::test]
async fn an_unknown_issuer_and_a_useless_ca_file_are_named() {
    let url = format!("https://127.0.0.1:{}", tls_server().await.0);
    let unknown = get(&Client::new(None, false, Proxy::default()), &url).await.err().unwrap();
    assert!(unknown.to_string().contains("ca_file") && !unknown.is_transient(), "{unknown}");

    let empty = tempfile::NamedTempFile::new().unwrap();
    let useless = get(&Client::new(Some(empty.path().into()), false, Proxy::default()), &url)
        .await
        .err()
        .unwrap();
    assert!(useless.to_string().ends_with("it holds no PEM certificate"), "{useless}");

    let endless = get(&Client::new(Some("/dev/zero".into()), false, Proxy::default()), &url)
        .await
        .err()
        .unwrap();
    assert!(endless.to_string().ends_with("larger than the limit of 1024 KiB"), "{endless}");
}

#[tokio::test]
async fn a_cut_body_gives_what_came_and_then_an_error() {
    let server = TestServer::start(|_, _| Answer::new(200, "content-length: 9\r\n", "half")).await;
    let mut response = get(&Client::new(None, false, Proxy::default()), &server.url).await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "half");
    let cut = response.chunk().await.unwrap_err();
    assert!(cut.is_transient() && cut.to_string().contains("127.0.0.1"), "{cut}");
}

#[tokio::test]
async fn a_long_body_is_refused_and_dropping_hangs_up() {
    let server = TestServer::start(|_, _| Answer::new(200, "", "12345").then_stall()).await;
    let mut response = get(&Client::new(None, false, Proxy::default()), &server.url).await.unwrap();
    assert!(matches!(response.whole(4).await, Err(NetError::TooLong { .. })));
    drop(response);
    timeout(CONNECT_TIMEOUT, server.left.notified()).await.unwrap();
}
