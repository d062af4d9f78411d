//! Clients that stop sending or reading.

use super::*;

/// Waits until the flood no longer moves, and returns how far it got.
async fn backed_up(lab: &Lab) -> usize {
    let mut before = 0;
    loop {
        time::sleep(Duration::from_millis(300)).await;
        match lab.stage.flooded_bytes.load(Ordering::Relaxed) {
            bytes if bytes == before => return bytes,
            bytes => before = bytes,
        }
    }
}

fn whole_flood() -> String {
    (0..FLOOD_BYTES / KIB).map(flood_piece).collect()
}

#[tokio::test]
async fn the_handshake_and_headers_have_a_deadline_that_dribbling_does_not_move() {
    let lab = Lab::start();
    let (mut silent, mut in_hello) = (lab.tcp().await, lab.tcp().await);
    send(&mut in_hello, [0x16, 3, 1]).await;
    let mut mute_h2 = lab.tls("pump.local", "h2").await;
    let (mut first, mut second) = (lab.h1().await, lab.h1().await);
    greet(&mut second, "/").await;
    for piece in ["GET / HT", "TP/1.1\r\nho"] {
        send(&mut first, piece).await;
        send(&mut second, piece).await;
        skip(HEADERS_WAIT_MAX / 2).await;
    }
    // Two seconds from now is too soon for a deadline that the second piece had moved.
    let all_closed = async {
        rest_of(&mut mute_h2).await;
        let plain = rest_of(&mut silent).await + &rest_of(&mut in_hello).await;
        plain + &rest_of(&mut first).await + &rest_of(&mut second).await
    };
    assert_eq!(time::timeout(Duration::from_secs(2), all_closed).await.unwrap(), "");
}

#[tokio::test]
async fn a_quiet_stream_is_no_stall_but_an_idle_connection_ends() {
    let lab = Lab::start();
    let mut h1 = lab.h1_holding("/stream").await;
    let (mut h2, mut idle) = (lab.h2().await, lab.h2().await);
    let stream = get(&mut h2, "/stream").await;
    text_of(get(&mut idle, "/").await).await;
    for _ in 0..3 {
        skip(STALL_MAX).await;
    }
    until(|| idle.is_closed()).await;
    lab.stage.curtain.send_replace(true);
    read_through(&mut h1, "last").await;
    assert_eq!(text_of(stream).await, "firstlast");
}

#[tokio::test]
async fn a_reader_that_stalls_twice_within_the_limit_gets_every_byte_on_h1() {
    let lab = Lab::start();
    let mut h1 = lab.h1().await;
    ask(&mut h1, "/flood", "\r\n\r\n").await;
    // Most of this waits in the client's own socket.
    assert!(backed_up(&lab).await < MIB);
    let mut received = vec![0; FLOOD_BYTES];
    for half in received.chunks_mut(FLOOD_BYTES / 2) {
        backed_up(&lab).await;
        skip(STALL_MAX * 3 / 4).await;
        soon(h1.read_exact(half)).await.unwrap();
    }
    assert!(received == whole_flood().as_bytes());
}

#[tokio::test]
async fn a_reader_that_stalls_within_the_limit_gets_every_byte_on_h2() {
    let lab = Lab::start();
    let response = get(&mut lab.h2().await, "/flood").await;
    // hyper's client grants a window of 2 MiB.
    assert!(backed_up(&lab).await < 2 * MIB + 32 * KIB);
    skip(STALL_MAX * 3 / 4).await;
    assert!(text_of(response).await == whole_flood());
}

#[tokio::test]
async fn the_unsent_end_of_a_finished_response_waits_for_its_reader() {
    let lab = Lab::start();
    for head in ["GET /lump HTTP/1.1\r\n\r\n", "POST /lump HTTP/1.1\r\ncontent-length: 1\r\n\r\nx"]
    {
        let mut h1 = lab.h1().await;
        send(&mut h1, head).await;
        read_through(&mut h1, "\r\n\r\n").await;
        for _ in 0..3 {
            skip(STALL_MAX / 4).await;
        }
        soon(h1.read_exact(&mut vec![0; MIB])).await.expect(head);
    }
}

#[tokio::test]
async fn a_reader_that_stalls_past_the_limit_is_closed_on_h1() {
    let lab = Lab::start();
    let mut h1 = lab.h1().await;
    ask(&mut h1, "/flood", "\r\n\r\n").await;
    closed_after_stall(&lab, 0).await;
    assert!(rest_of(&mut h1).await.len() < FLOOD_BYTES);
}

#[tokio::test]
async fn a_stalled_h2_stream_is_reset_and_its_neighbour_goes_on() {
    let lab = Lab::start();
    let mut h2 = lab.h2().await;
    let (neighbour, stalled) = (get(&mut h2, "/stream").await, get(&mut h2, "/flood").await);
    closed_after_stall(&lab, 1).await;
    assert!(soon(stalled.into_body().collect()).await.is_err(), "a cut body must not look whole");
    lab.stage.curtain.send_replace(true);
    assert_eq!(text_of(neighbour).await, "firstlast");
}

/// Twice over, since the kernel may yet take a few bytes, which starts the wait again.
async fn closed_after_stall(lab: &Lab, bodies_left: usize) {
    for _ in 0..2 {
        backed_up(lab).await;
        skip(STALL_MAX).await;
    }
    until(|| lab.stage.open_bodies() == bodies_left).await;
}

#[tokio::test]
async fn a_refused_client_that_never_stops_sending_is_cut_off() {
    let lab = Lab::start();
    let mut h1 = lab.h1().await;
    send(&mut h1, "POST /refuse HTTP/1.1\r\ncontent-length: 999999999\r\n\r\n").await;
    read_through(&mut h1, "refused unread").await;
    let step = LINGER_SILENCE_MAX / 2;
    for _ in 0..LINGER_MAX.div_duration_f32(step) as usize + 3 {
        if h1.write_all(b"more").await.is_err() {
            return;
        }
        skip(step).await;
    }
    panic!("the server still takes the body");
}

#[tokio::test]
async fn the_kernel_probes_for_clients_that_vanished() {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let stream = TcpStream::connect(listener.local_addr()).await.unwrap();
    socket::tune(&stream).unwrap();
    let options = socket2::SockRef::from(&stream);
    assert!(options.keepalive().unwrap());
    let probing =
        options.tcp_keepalive_interval().unwrap() * options.tcp_keepalive_retries().unwrap();
    assert!(options.tcp_keepalive_time().unwrap() + probing <= STALL_MAX);
}
