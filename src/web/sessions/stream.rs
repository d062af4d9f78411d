//! `GET /sessions/{id}/stream`

use std::sync::{Arc, Mutex, PoisonError, Weak};

use hyper::StatusCode;

use crate::access::Caller;
use crate::limits::web::SESSION_STREAMS_MAX;
use crate::record::ThreadKey;
use crate::turn::Beat;
use crate::web::call::Call;
use crate::web::events::{self, Heartbeat};
use crate::web::failure::{Failure, Outcome};
use crate::web::iris::observed::{Carrier, Observed};
use crate::web::pieces::Pieces;

/// The session of each open stream.
#[derive(Default)]
pub struct Streams(Mutex<Vec<Weak<ThreadKey>>>);

impl Streams {
    /// The stream counts until this is dropped.
    fn count(&self, key: &ThreadKey) -> Option<Arc<ThreadKey>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|stream| stream.strong_count() > 0);
        let on_session = all.iter().filter_map(Weak::upgrade).filter(|other| **other == *key);
        let counted = (on_session.count() < SESSION_STREAMS_MAX).then(|| Arc::new(key.clone()))?;
        all.push(Arc::downgrade(&counted));
        Some(counted)
    }
}

pub async fn get(call: Call, caller: Caller) -> Outcome {
    let (address, row) = call.app.session(&caller, &call.params[0]).await?;
    let permit = call.open_stream()?;
    let counted = call.app.session_streams.count(&address.key).ok_or_else(|| {
        let cause = format!("the session has its limit of {SESSION_STREAMS_MAX} streams");
        Failure::new(StatusCode::TOO_MANY_REQUESTS, cause)
    })?;
    let (mut watch, question) = call.app.agent.watch(&address.key).await?;
    let texts = call.app.agent.thread(&address.key, &row).texts();
    Ok(events::stream(&call, permit, |sink| async move {
        let (_counted, mut heartbeat) = (counted, Heartbeat::new(sink.clone(), ":ping\n\n"));
        sink.raw(":ok\n\n");
        let mut observed = Observed::new(Pieces { sink, texts }, address, Carrier::Sse);
        observed.ask_again(question).await?;
        while let Some(mut beats) = heartbeat.during(watch.next_run()).await? {
            observed.begin_run(&beats);
            let mut is_over = false;
            while !is_over {
                let beat = heartbeat.during(beats.next()).await;
                is_over = matches!(beat, Beat::End(_));
                Box::pin(observed.write(beat, &beats)).await?;
            }
            watch.pass(&beats);
        }
        Ok(())
    }))
}
