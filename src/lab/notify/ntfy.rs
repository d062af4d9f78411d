//! ntfy: publishing, and the button that acknowledges an alarm from outside the lab.
//!
//! The button posts the alarm's token to a second topic, which the box reads while any alarm waits
//! to be acknowledged. So the box needs no open port, and the topic can do nothing else.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::sender::{Sender, in_time};
use crate::access::{Access, Entry};
use crate::config::Secret;
use crate::lab::alarms::{Alarms, Event, Message};
use crate::limits::RECORD_BYTES_MAX;
use crate::limits::lab::{DELIVERY_PAUSE_MAX, DELIVERY_PAUSE_MIN, REPLIES_SILENCE_MAX};
use crate::net::Response;

fn reply_topic(topic: &Secret) -> String {
    format!("{}-ack", topic.expose())
}

/// ntfy reads RFC 2047 in any header.
fn headers<'a>(pairs: impl IntoIterator<Item = (&'static str, &'a str)>) -> HeaderMap {
    let header = |(name, text): (&'static str, &str)| {
        let is_plain =
            text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !text.contains("=?");
        let text = if is_plain {
            text.into()
        } else {
            format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
        };
        (HeaderName::from_static(name), HeaderValue::try_from(text).expect("it is printable ASCII"))
    };
    pairs.into_iter().map(header).collect()
}

pub async fn publish(sender: &Sender, topic: &Secret, message: &Message) -> Result<(), String> {
    let (priority, tag) = match message.event {
        Event::Raised | Event::Repeat => ("urgent", "rotating_light"),
        Event::Cleared => ("default", "white_check_mark"),
        Event::Question => ("high", "raised_hand"),
        Event::Job | Event::Test => ("default", "memo"),
    };
    let button = message.token.as_ref().map(|token| {
        let url = reply_topic(topic);
        json!([{"action": "http", "label": "Acknowledge", "url": url, "body": token, "clear": true}]).to_string()
    });
    let title = sender.title(message);
    let pairs = [("title", &*title), ("priority", priority), ("tags", tag)];
    let headers = headers(pairs.into_iter().chain(button.as_deref().map(|it| ("actions", it))));
    sender
        .request(Method::POST, topic.expose(), headers, sender.text(message))
        .await
        .map(Response::release)
}

/// Posting to the same sequence id replaces the message that waits, so only silence delivers it.
pub async fn put_off_silence_notice(
    sender: &Sender,
    topic: &Secret,
    by: Duration,
) -> Result<(), String> {
    let origin = &sender.origin;
    let url = format!("{}/heartbeat-{:.12}", topic.expose(), crate::record::sha256_hex(&[origin]));
    let (title, delay) = (format!("Silent: {origin}"), format!("{}s", by.as_secs()));
    let headers =
        headers([("title", &*title), ("priority", "urgent"), ("tags", "skull"), ("in", &delay)]);
    let silence = crate::lab::words::span(by.as_millis() as u64);
    let text = format!(
        "Nothing has been heard from {origin} for {silence}. It may be off, or cut off, and then sends no alarms."
    );
    sender.request(Method::POST, &url, headers, text).await.map(Response::release)
}

/// Runs for ever.
pub async fn take_replies(sender: &Sender, topic: &Secret, alarms: &Arc<Alarms>, access: &Access) {
    let (name, mut changes) = (&sender.channel.head.name, alarms.subscribe());
    loop {
        let _ = changes.wait_for(|()| alarms.board().awaits_reply_from(name)).await;
        let reading = async {
            let mut pause = DELIVERY_PAUSE_MIN;
            loop {
                if let Err(error) = Box::pin(read_replies(sender, topic, alarms, access)).await
                    && pause == DELIVERY_PAUSE_MIN
                {
                    tracing::warn!(
                        channel = name,
                        error,
                        "Cannot read the topic for acknowledgements"
                    );
                }
                sleep(pause).await;
                pause = DELIVERY_PAUSE_MAX.min(2 * pause);
            }
        };
        tokio::select! {
            () = reading => {}
            _ = changes.wait_for(|()| !alarms.board().awaits_reply_from(name)) => {}
        }
    }
}

async fn read_replies(
    sender: &Sender,
    topic: &Secret,
    alarms: &Arc<Alarms>,
    access: &Access,
) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Reply {
        message: String,
    }
    // From the start of ntfy's cache, for a button that was pressed while the box was cut off.
    let url = format!("{}/json?since=all", reply_topic(topic));
    let mut response =
        in_time(sender.request(Method::GET, &url, HeaderMap::new(), String::new())).await?;
    let (by, mut line) = (format!("someone on {}", sender.channel.head.name), Vec::new());
    loop {
        let chunk =
            timeout(REPLIES_SILENCE_MAX, response.chunk()).await.map_err(|_| "it fell silent")?;
        let Some(chunk) = chunk.map_err(|cause| cause.to_string())? else { return Ok(()) };
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece.iter().take(RECORD_BYTES_MAX - line.len()));
            if piece.ends_with(b"\n")
                && let Ok(Reply { message }) = serde_json::from_slice(&std::mem::take(&mut line))
                && let Some(alarm) =
                    alarms.change(|it, now| it.acknowledge_by_token(message.trim(), &by, now))
            {
                // Its own task: the acknowledgement ends this reading.
                tokio::spawn(access.audit.record(Entry::new(
                    &by,
                    "alarm.acknowledge",
                    &alarm.cause.text,
                )));
            }
        }
    }
}
