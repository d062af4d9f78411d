//! Requests, refusals, upgrades and draining.

use super::*;
use crate::limits::tls::LOOK_AGE_MAX;

#[tokio::test]
async fn ten_tabs_stream_over_one_h2_connection() {
    let lab = Lab::start();
    let (mut h2, mut tabs) = (lab.h2().await, Vec::new());
    for _ in 0..10 {
        tabs.push(get(&mut h2, "/stream").await);
    }
    assert_eq!(text_of(get(&mut h2, "/").await).await, "hello 127.0.0.1");
    lab.stage.curtain.send_replace(true);
    for tab in tabs {
        assert_eq!(text_of(tab).await, "firstlast");
    }
}

#[tokio::test]
async fn a_new_address_is_served_at_once_and_open_streams_go_on() {
    let lab = Lab::start();
    let stream = get(&mut lab.h2().await, "/stream").await;
    lab.pi.move_to(&["10.1.2.3/8"]);
    skip(LOOK_AGE_MAX).await;
    // A connection starts the look, but does not wait for it on a slow disk.
    lab.h1().await;
    until(|| lab.certificates.knows_host("10.1.2.3")).await;
    greet(&mut lab.tls("10.1.2.3", "http/1.1").await, "/").await;
    lab.stage.curtain.send_replace(true);
    assert_eq!(text_of(stream).await, "firstlast");
}

#[tokio::test]
async fn a_body_far_larger_than_the_windows_arrives_whole() {
    let lab = Lab::start();
    let body = vec![b'x'; 4 * MIB];
    let mut h1 = lab.h1().await;
    let length = body.len();
    send(&mut h1, format!("POST /count HTTP/1.1\r\ncontent-length: {length}\r\n\r\n")).await;
    send(&mut h1, &body).await;
    read_through(&mut h1, "\r\n\r\n4194304").await;
    assert_eq!(
        text_of(post(&mut lab.h2().await, "/count", Pipe::whole(body)).await).await,
        "4194304"
    );
}

#[tokio::test]
async fn an_early_refusal_reaches_a_client_that_sends_all_before_it_reads() {
    let lab = Lab::start();
    let body = vec![b'x'; 16 * MIB];
    let mut h1 = lab.h1().await;
    let length = body.len();
    send(&mut h1, format!("POST /refuse HTTP/1.1\r\ncontent-length: {length}\r\n\r\n")).await;
    send(&mut h1, &body).await;
    let response = rest_of(&mut h1).await;
    assert!(response.starts_with("HTTP/1.1 413") && response.ends_with("refused unread"));
    assert!(response.contains("connection: close"), "{response}");

    let mut h2 = lab.h2().await;
    for _ in 0..3 {
        let response = post(&mut h2, "/refuse", Pipe::whole(body.clone())).await;
        assert_eq!(text_of(response).await, "refused unread");
    }
    assert_eq!(text_of(post(&mut h2, "/count", Pipe::whole(vec![0; MIB])).await).await, "1048576");
}

#[tokio::test]
async fn a_client_that_asks_before_sending_is_refused_without_its_body() {
    let lab = Lab::start();
    for (target, first_line) in [("/refuse", "HTTP/1.1 413"), ("/count", "HTTP/1.1 100")] {
        let mut h1 = lab.h1().await;
        let headers = "expect: 100-continue\r\ncontent-length: 1";
        send(&mut h1, format!("POST {target} HTTP/1.1\r\n{headers}\r\n\r\n")).await;
        assert!(read_through(&mut h1, "\r\n\r\n").await.starts_with(first_line));
        send(&mut h1, "x").await;
    }
}

#[tokio::test]
async fn headers_past_the_limit_get_431() {
    let lab = Lab::start();
    for (bytes, status) in [(HEADERS_BYTES_MAX - KIB, 200), (HEADERS_BYTES_MAX + KIB, 431)] {
        let cookie = "x".repeat(bytes);
        let mut h1 = lab.h1().await;
        send(&mut h1, format!("GET / HTTP/1.1\r\ncookie: {cookie}\r\n\r\n")).await;
        read_through(&mut h1, &format!("HTTP/1.1 {status}")).await;

        let request = Request::get("https://pump.local/").header("cookie", cookie);
        let response = lab.h2().await.send_request(request.body(Pipe::default()).unwrap()).await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_panic_costs_one_request() {
    let lab = Lab::start();
    let mut h2 = lab.h2().await;
    let neighbour = get(&mut h2, "/stream").await;
    assert_eq!(get(&mut h2, "/panic").await.status(), 500);
    let mut h1 = lab.h1().await;
    assert!(ask(&mut h1, "/panic", "see the log\n").await.starts_with("HTTP/1.1 500"));
    greet(&mut h1, "/").await;
    lab.stage.curtain.send_replace(true);
    assert_eq!(text_of(neighbour).await, "firstlast");
}

#[tokio::test]
async fn a_reader_that_leaves_a_silent_stream_frees_it() {
    let lab = Lab::start();
    let mut h2 = lab.h2().await;
    let readers = (lab.h1_holding("/stream").await, get(&mut h2, "/stream").await);
    assert_eq!(lab.stage.open_bodies(), 2);
    drop(readers);
    until(|| lab.stage.open_bodies() == 0).await;
}

#[tokio::test]
async fn an_upgraded_connection_outlasts_every_timer_and_the_drain_waits_for_it() {
    let lab = Lab::start();
    let mut socket = lab.h1().await;
    send(&mut socket, "GET /upgrade HTTP/1.1\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\nearly")
        .await;
    assert!(read_through(&mut socket, "\r\n\r\nearly").await.starts_with("HTTP/1.1 101"));
    skip(2 * STALL_MAX).await;
    lab.draining.cancel();
    skip(LINGER_MAX).await;
    send(&mut socket, "late").await;
    read_through(&mut socket, "late").await;
    assert!(!lab.server.is_finished());
    drop(socket);
    soon(lab.server).await.unwrap();
}

#[tokio::test]
async fn draining_closes_the_idle_and_lets_responses_end() {
    let lab = Lab::start();
    let (mut silent, mut unused, mut idle) = (lab.tcp().await, lab.h1().await, lab.h1().await);
    greet(&mut idle, "/").await;
    let mut h1 = lab.h1_holding("/stream").await;
    let stream = get(&mut lab.h2().await, "/stream").await;
    let _mute = lab.tls("pump.local", "h2").await;

    lab.draining.cancel();
    for rest in [rest_of(&mut silent).await, rest_of(&mut unused).await, rest_of(&mut idle).await] {
        assert_eq!(rest, "");
    }
    skip(5 * GOODBYE_WAIT_MAX).await;
    assert!(!lab.server.is_finished());

    lab.stage.curtain.send_replace(true);
    assert!(rest_of(&mut h1).await.ends_with("last\r\n0\r\n\r\n"));
    assert_eq!(text_of(stream).await, "firstlast");
    soon(lab.server).await.unwrap();
}

#[tokio::test]
async fn a_port_in_use_is_an_error() {
    let lab = Lab::start();
    assert_eq!(Listener::bind(lab.address).err().unwrap().kind(), io::ErrorKind::AddrInUse);
}
