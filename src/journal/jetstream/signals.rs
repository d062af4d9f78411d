//! Signals between boxes: a plain NATS request to a subject that names the claim.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::Shared;
use crate::journal::Signal;
use crate::limits::nats::{REMOTE_SIGNALS_MAX, SIGNAL_CHECK_INTERVAL, SIGNAL_WAIT_MAX};
use crate::record::ThreadKey;
use crate::store::jetstream::{Silence, away};

const DONE: &[u8] = b"done";

pub async fn serve(shared: Arc<Shared>, key: ThreadKey, holder: String) {
    let (client, subject) =
        (&shared.streams.link().client, shared.streams.subject("signal", &holder));
    let Ok(mut requests) = client.subscribe(subject).await else { return };
    let room = Arc::new(Semaphore::new(REMOTE_SIGNALS_MAX));
    while let Some(request) = requests.next().await
        && let Ok(permit) = room.clone().acquire_owned().await
    {
        let (Some(reply), Ok(signal)) = (request.reply, serde_json::from_slice(&request.payload))
        else {
            continue;
        };
        let (shared, key) = (shared.clone(), key.clone());
        // A task of its own, since a stop is answered only after the claim has gone.
        tokio::spawn(async move {
            let answer = if shared.claims.signal(&key, signal).await { DONE } else { b"" };
            let _ = shared.streams.link().client.publish(reply, Bytes::from_static(answer)).await;
            drop(permit);
        });
    }
}

pub async fn send(shared: &Shared, key: &ThreadKey, signal: &Signal) -> io::Result<bool> {
    let Some(holder) = shared.look(key).await?.live else { return Ok(false) };
    let (subject, json) = (shared.streams.subject("signal", &holder), serde_json::to_vec(signal)?);
    let mut answer = pin!(deliver(shared, &subject, json.into()));
    let answered_or_gone = async {
        tokio::select! {
            answer = &mut answer => return answer,
            gone = has_gone(shared, key, &holder) => gone?,
        }
        // The holder's answer may arrive just after it has released the thread.
        timeout(SIGNAL_CHECK_INTERVAL, &mut answer).await.unwrap_or(Ok(false))
    };
    let outcome = timeout(SIGNAL_WAIT_MAX, answered_or_gone).await;
    outcome.unwrap_or_else(|_| Err(away("the box that runs the turn does not answer")))
}

/// It is sent again only while nobody has heard it, so it is acted on at most once.
async fn deliver(shared: &Shared, subject: &str, json: Bytes) -> io::Result<bool> {
    loop {
        match shared.streams.link().request(subject, HeaderMap::new(), json.clone()).await {
            Ok(answer) => return Ok(answer == DONE),
            Err(Silence::InDoubt(cause)) => return Err(away(cause)),
            Err(Silence::Unheard(_)) => sleep(SIGNAL_CHECK_INTERVAL).await,
        }
    }
}

async fn has_gone(shared: &Shared, key: &ThreadKey, holder: &str) -> io::Result<()> {
    loop {
        sleep(SIGNAL_CHECK_INTERVAL).await;
        if shared.look(key).await?.live.as_deref() != Some(holder) {
            return Ok(());
        }
    }
}
