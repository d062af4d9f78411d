//! Who gets in when the box is full.

use super::*;

/// Logged-in connections with a response under way, which nothing may evict.
async fn busy_users(lab: &Lab, count: usize) -> Vec<Tls> {
    let mut users = Vec::new();
    for _ in 0..count {
        users.push(lab.h1_holding("/hold?user").await);
    }
    users
}

async fn all_finish(lab: &Lab, users: Vec<Tls>) {
    lab.stage.curtain.send_replace(true);
    for mut user in users {
        read_through(&mut user, "last").await;
    }
}

#[tokio::test]
async fn a_user_gets_in_past_slow_and_half_open_connections() {
    let lab = Lab::start();
    let mut users = busy_users(&lab, 1).await;
    let (mut before_tls, mut in_headers) = (Vec::new(), Vec::new());
    for _ in 0..CONNECTIONS_MAX / 2 {
        let (mut in_hello, mut slow) = (lab.tcp().await, lab.h1().await);
        send(&mut in_hello, [0x16, 3, 1]).await;
        send(&mut slow, "GET / HTTP/1.1\r\nho").await;
        before_tls.extend([in_hello, lab.tcp().await]);
        in_headers.push(slow);
    }
    users.push(lab.h1_holding("/hold?user").await);
    assert_eq!(get(&mut lab.h2().await, "/").await.status(), 200);
    assert_eq!(rest_of(&mut before_tls[0]).await, "", "the oldest made room");
    all_finish(&lab, users).await;
}

#[tokio::test]
async fn strangers_go_first_even_busy_ones_and_then_idle_users() {
    let lab = Lab::start();
    let mut users = busy_users(&lab, CONNECTIONS_MAX - 3).await;
    // h2, whose idle connections last however slowly this test runs.
    let (mut idle_user, mut idle_stranger) = (lab.h2().await, lab.h2().await);
    text_of(get(&mut idle_user, "/?user").await).await;
    let mut busy_stranger = lab.h1_holding("/hold").await;
    text_of(get(&mut idle_stranger, "/").await).await;
    skip(NEWCOMER_GRACE).await;

    users.extend(busy_users(&lab, 1).await);
    until(|| idle_stranger.is_closed()).await;
    assert_eq!(lab.stage.open_bodies(), users.len() + 1);

    users.extend(busy_users(&lab, 1).await);
    assert_eq!(rest_of(&mut busy_stranger).await, "\r\n");
    assert!(!idle_user.is_closed());

    users.extend(busy_users(&lab, 1).await);
    until(|| idle_user.is_closed()).await;
    all_finish(&lab, users).await;
}

#[tokio::test]
async fn a_house_full_of_busy_users_answers_503_until_one_leaves() {
    let lab = Lab::start();
    let mut users = busy_users(&lab, CONNECTIONS_MAX - 1).await;
    let mut socket = lab.h1().await;
    send(&mut socket, "GET /upgrade HTTP/1.1\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")
        .await;
    read_through(&mut socket, "\r\n\r\n").await;

    let mut silent = Vec::new();
    for _ in 0..=REFUSALS_MAX {
        silent.push(lab.tcp().await);
    }
    assert_eq!(rest_of(&mut silent[0]).await, "", "those who wait to be refused are bounded too");

    let refusal = ask(&mut lab.h1().await, "/?user", "too many connections\n").await;
    for part in ["HTTP/1.1 503", "retry-after: 5", "connection: close"] {
        assert!(refusal.contains(part), "{refusal}");
    }
    let mut h2 = lab.h2().await;
    assert_eq!(get(&mut h2, "/?user").await.status(), 503);
    until(|| h2.is_closed()).await;

    users.pop();
    until(|| lab.stage.open_bodies() == users.len()).await;
    greet(&mut lab.h1().await, "/?user").await;
    send(&mut socket, "still here").await;
    read_through(&mut socket, "still here").await;
    all_finish(&lab, users).await;
}

#[tokio::test]
async fn streams_are_counted_over_all_connections() {
    let lab = Lab::start();
    let first = lab.h1_holding("/stream").await;
    let (mut h2, mut streams) = (lab.h2().await, Vec::new());
    for _ in 1..OPEN_STREAMS_MAX {
        streams.push(get(&mut h2, "/stream").await);
    }
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(get(&mut h2, "/stream").await.status(), 503);
    assert_eq!(get(&mut h2, "/").await.status(), 200);

    drop(first);
    until(|| lab.stage.open_bodies() < OPEN_STREAMS_MAX).await;
    assert_eq!(get(&mut h2, "/stream").await.status(), 200);
}
