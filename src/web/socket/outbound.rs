//! A socket's frames, one to a line: its thread's runs, and notices between them.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::broadcast::{self, Receiver, error::RecvError};

use super::Seat;
use super::frames::Frames;
use crate::limits::web::NOTICES_MAX;
use crate::net::pipe::{Pipe, Sink};
use crate::record::{Row, Seq, ThreadKey, ThreadKind};
use crate::turn::{Beat, Beats, OpenQuestion, Watch};
use crate::web::iris::observed::{Carrier, Observed};
use crate::web::iris::words::STOPPED;
use crate::web::pieces::Pieces;

/// What the journal does not hold, for every socket of this box on one thread.
pub enum Notice {
    Frame(Value),
    /// This bubble says that the run is stopping, which had come as far as record `at`.
    Stopping {
        bubble: String,
        at: Seq,
    },
}

pub struct Notices(broadcast::Sender<Arc<(ThreadKey, Notice)>>);

impl Default for Notices {
    fn default() -> Self {
        Self(broadcast::Sender::new(NOTICES_MAX))
    }
}

impl Seat {
    pub(super) fn notify(&self, notice: Notice) {
        let _ = self.app.notices.0.send(Arc::new((self.address.key.clone(), notice)));
    }
}

enum Encoder {
    Chat(Frames),
    Watching(Observed),
}

struct Outbound {
    key: ThreadKey,
    sink: Sink,
    encoder: Encoder,
    watch: Watch,
    notices: Receiver<Arc<(ThreadKey, Notice)>>,
    /// The latest [`Notice::Stopping`] whose run has not ended here yet.
    stopping: Option<(String, Seq)>,
}

/// It ends when the box shuts down.
pub async fn frames(Seat { app, address, via, .. }: Seat) -> io::Result<Pipe> {
    let (key, notices) = (address.key.clone(), app.notices.0.subscribe());
    let (watch, question) = app.agent.watch(&key).await?;
    let texts = app.agent.thread(&key, &Row::default()).texts();
    Ok(Pipe::new(|sink| {
        let out = Pieces { sink: sink.clone(), texts };
        let encoder = match address.kind {
            ThreadKind::Api => Encoder::Watching(Observed::new(out, address, Carrier::Socket)),
            _ => Encoder::Chat(Frames::new(out, address, via.origin)),
        };
        Outbound { key, sink, encoder, watch, notices, stopping: None }.run(question)
    }))
}

impl Outbound {
    async fn run(mut self, question: Option<OpenQuestion>) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Chat(frames) => Box::pin(frames.ask_again(question)).await?,
            Encoder::Watching(observed) => Box::pin(observed.ask_again(question)).await?,
        }
        loop {
            self.sink.room().await;
            tokio::select! {
                biased;
                notice = self.notices.recv() => self.heed(notice),
                beats = self.watch.next_run() => match beats? {
                    Some(beats) => Box::pin(self.follow(beats)).await?,
                    None => return Ok(()),
                },
            }
            if let Some((id, _)) = self.stopping.take_if(|(_, at)| self.watch.has_passed(*at)) {
                self.send(&json!({ "type": "update", "id": id, "text": STOPPED }));
            }
        }
    }

    async fn follow(&mut self, mut beats: Beats) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Chat(frames) => frames.begin_run(&beats),
            Encoder::Watching(observed) => observed.begin_run(&beats),
        }
        loop {
            self.sink.room().await;
            let beat = tokio::select! {
                biased;
                notice = self.notices.recv() => {
                    self.heed(notice);
                    continue;
                }
                beat = beats.next() => beat,
            };
            let is_end = matches!(beat, Beat::End(_));
            if is_end {
                self.watch.pass(&beats);
            }
            let stopping = self.stopping.take_if(|(_, at)| is_end && self.watch.has_passed(*at));
            match &mut self.encoder {
                Encoder::Chat(frames) => {
                    frames.write(beat, &beats, stopping.map(|it| it.0)).await?
                }
                Encoder::Watching(observed) => observed.write(beat, &beats).await?,
            }
            if is_end {
                return Ok(());
            }
        }
    }

    /// A socket that is far behind loses notices, but nothing that is in the journal.
    fn heed(&mut self, notice: Result<Arc<(ThreadKey, Notice)>, RecvError>) {
        match notice.as_deref() {
            Ok((key, _)) if *key != self.key => {}
            Ok((_, Notice::Frame(frame))) => self.send(frame),
            Ok((_, Notice::Stopping { bubble, at })) => {
                if let Some((id, _)) = self.stopping.replace((bubble.clone(), *at)) {
                    self.send(&json!({ "type": "delete", "id": id }));
                }
            }
            Err(_) => {}
        }
    }

    fn send(&self, frame: &Value) {
        self.sink.json(frame);
        self.sink.raw("\n");
    }
}
