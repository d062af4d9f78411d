//! What this box's sockets and session streams share.

use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;
use tokio::sync::broadcast;

use crate::limits::web::{NOTICES_MAX, SESSION_STREAMS_MAX};
use crate::mutex::lock;
use crate::record::{Seq, ThreadKey};
use crate::web::http::context::RequestContext;

/// What the journal does not hold, for every socket of this box on one thread.
pub enum Notice {
    Frame(Value),
    /// This bubble says that the run is stopping, which had come as far as record `at`.
    Stopping {
        bubble: String,
        at: Seq,
    },
}

pub struct Audience {
    notices: broadcast::Sender<Arc<(ThreadKey, Notice)>>,
    /// The session of each open stream.
    streams: Mutex<Vec<Weak<ThreadKey>>>,
}

impl Default for Audience {
    fn default() -> Self {
        Self { notices: broadcast::Sender::new(NOTICES_MAX), streams: Mutex::default() }
    }
}

impl Audience {
    pub fn of(ctx: &RequestContext) -> Arc<Self> {
        ctx.request.extensions().get().cloned().expect("the server gives every request one")
    }

    pub fn notify(&self, key: &ThreadKey, notice: Notice) {
        let _ = self.notices.send(Arc::new((key.clone(), notice)));
    }

    pub fn notices(&self) -> broadcast::Receiver<Arc<(ThreadKey, Notice)>> {
        self.notices.subscribe()
    }

    /// The stream counts until this is dropped. `None` if its session has its limit of them.
    pub fn count_stream(&self, key: &ThreadKey) -> Option<Arc<ThreadKey>> {
        let mut all = lock(&self.streams);
        all.retain(|stream| stream.strong_count() > 0);
        let on_session = all.iter().filter_map(Weak::upgrade).filter(|other| **other == *key);
        let counted = (on_session.count() < SESSION_STREAMS_MAX).then(|| Arc::new(key.clone()))?;
        all.push(Arc::downgrade(&counted));
        Some(counted)
    }
}
