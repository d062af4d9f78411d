//! Plain HTTP, on the TLS port and on `http_listen`.

use super::*;

async fn exchange(address: SocketAddr, request_line: &str, host: &str) -> String {
    let mut connection = TcpStream::connect(address).await.unwrap();
    let request = format!("{request_line} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    send(&mut connection, request).await;
    rest_of(&mut connection).await
}

fn location(response: &str) -> &str {
    assert!(response.starts_with("HTTP/1.1 307"), "{response}");
    response.lines().find_map(|line| line.strip_prefix("location: ")).unwrap()
}

fn http_listen(lab: &Lab, tls_port: u16) -> SocketAddr {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = listener.local_addr();
    tokio::spawn(listener.serve_plain(lab.certificates.clone(), tls_port, lab.draining.clone()));
    address
}

#[tokio::test]
async fn plain_http_on_the_tls_port_is_only_redirected() {
    let lab = Lab::start();
    let own = format!("https://pump.local:{}/", lab.address.port());
    for (request_line, host, expected) in [
        ("GET /a?b=%20c", "pump.local:9000", "https://pump.local:9000/a?b=%20c"),
        ("POST /count", "[::1]:8443", "https://[::1]:8443/count"),
        ("GET /ca.crt", "192.168.1.20:443", "https://192.168.1.20/ca.crt"),
        ("GET //example.com/", "localhost:1", "https://localhost:1//example.com/"),
        ("GET http://example.com/x", "localhost:1", "https://localhost:1/x"),
        ("GET /küche", "localhost:1", "https://localhost:1/k%C3%BCche"),
        ("OPTIONS *", "pump.local", &own),
    ] {
        assert_eq!(location(&exchange(lab.address, request_line, host).await), expected);
    }
}

#[tokio::test]
async fn http_listen_gives_the_trust_page_and_the_root_and_redirects_the_rest() {
    let lab = Lab::start();
    let address = http_listen(&lab, 8443);
    for request_line in ["GET /", "GET /trust"] {
        let page = exchange(address, request_line, "pump.local:8080").await;
        assert!(page.starts_with("HTTP/1.1 200") && page.contains("content-security-policy"));
        assert!(page.contains(&lab.certificates.root_fingerprint()));
        assert!(page.contains(r#"href="https://pump.local:8443/""#));
    }
    let root = exchange(address, "GET /ca.crt", "pump.local").await;
    assert!(root.ends_with(&std::fs::read_to_string(lab.pi.path("ca/root.crt")).unwrap()));
    assert!(exchange(address, "HEAD /ca.crt", "pump.local").await.ends_with("\r\n\r\n"));
    for (request_line, path) in [("GET /health", "/health"), ("POST /", "/")] {
        let response = exchange(address, request_line, "pump.local:8080").await;
        assert_eq!(location(&response), format!("https://pump.local:8443{path}"));
    }
}

#[tokio::test]
async fn over_tls_the_trust_page_links_within_its_own_origin() {
    let certificates = Pi::new().boot();
    let page = trust_page(&certificates, &Default::default())
        .into_body()
        .collect()
        .await
        .unwrap()
        .to_bytes();
    let page = std::str::from_utf8(&page).unwrap();
    assert!(page.contains(&certificates.root_fingerprint()) && page.contains(r#"href="/""#));
    for system in ["macOS", "Windows", "iPhone", "Android", "Debian", "Firefox"] {
        assert!(page.contains(system), "{system}");
    }
}

#[tokio::test]
async fn other_hosts_are_refused_on_both_ports() {
    let lab = Lab::start();
    for address in [lab.address, http_listen(&lab, 443)] {
        let response = exchange(address, "GET /", "rebound.example.com").await;
        assert!(response.starts_with("HTTP/1.1 403") && response.contains("tls.names"));
        for host in ["", "example.com@pump.local", "pump.local\"><b>", "pump.local/x"] {
            assert!(exchange(address, "GET /", host).await.starts_with("HTTP/1.1 400"), "{host}");
        }
    }
}

#[tokio::test]
async fn a_crowd_on_http_listen_shuts_nobody_out() {
    let lab = Lab::start();
    let (address, mut crowd) = (http_listen(&lab, 443), Vec::new());
    for _ in 0..2 * PLAIN_CONNECTIONS_MAX {
        crowd.push(TcpStream::connect(address).await.unwrap());
    }
    assert!(exchange(address, "GET /", "pump.local").await.starts_with("HTTP/1.1 200"));
    assert_eq!(rest_of(&mut crowd[PLAIN_CONNECTIONS_MAX]).await, "");
}
