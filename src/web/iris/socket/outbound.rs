//! A socket's frames, one to a line: its thread's runs, and notices between them.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::client::Client;
use super::frames::Frames;
use crate::net::pipe::{Pipe, Sink};
use crate::record::{Row, Seq, ThreadKey, ThreadKind};
use crate::turn::{Follower, MessageEvent, MessageFeed, OpenQuestion};
use crate::web::http::json_writer::JsonWriter;
use crate::web::iris::audience::Notice;
use crate::web::iris::observed::{Carrier, Observed};
use crate::web::iris::words::STOPPED;

enum Encoder {
    Chat(Frames),
    Watching(Observed),
}

struct Outbound {
    key: ThreadKey,
    sink: Sink,
    encoder: Encoder,
    follower: Follower,
    notices: Receiver<Arc<(ThreadKey, Notice)>>,
    /// The latest [`Notice::Stopping`] whose run has not ended here yet.
    stopping: Option<(String, Seq)>,
}

/// It ends when the box shuts down.
pub async fn frames(Client { app, audience, address, via, .. }: Client) -> io::Result<Pipe> {
    let (key, notices) = (address.key.clone(), audience.notices());
    let (follower, question) = Follower::start(&app.threads, &key).await?;
    let texts = app.threads.thread(&key, &Row::default()).texts();
    Ok(Pipe::new(|sink| {
        let out = JsonWriter { sink: sink.clone(), texts };
        let encoder = match address.kind {
            ThreadKind::Api => Encoder::Watching(Observed::new(out, address, Carrier::Socket)),
            _ => Encoder::Chat(Frames::new(out, address, via.origin)),
        };
        Outbound { key, sink, encoder, follower, notices, stopping: None }.run(question)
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
                feed = self.follower.next_run() => match feed? {
                    Some(feed) => Box::pin(self.follow(feed)).await?,
                    None => return Ok(()),
                },
            }
            if let Some((id, _)) = self.stopping.take_if(|(_, at)| self.follower.has_passed(*at)) {
                self.send(&json!({ "type": "update", "id": id, "text": STOPPED }));
            }
        }
    }

    async fn follow(&mut self, mut feed: MessageFeed) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Chat(frames) => frames.begin_run(&feed),
            Encoder::Watching(observed) => observed.begin_run(&feed),
        }
        loop {
            self.sink.room().await;
            let event = tokio::select! {
                biased;
                notice = self.notices.recv() => {
                    self.heed(notice);
                    continue;
                }
                event = feed.next() => event,
            };
            let is_end = matches!(event, MessageEvent::End(_));
            if is_end {
                self.follower.pass(&feed);
            }
            let stopping = self.stopping.take_if(|(_, at)| is_end && self.follower.has_passed(*at));
            match &mut self.encoder {
                Encoder::Chat(frames) => {
                    frames.write(event, &feed, stopping.map(|it| it.0)).await?
                }
                Encoder::Watching(observed) => observed.write(event, &feed).await?,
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
