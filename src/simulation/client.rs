//! A person at the box, who notes all that it acknowledges and later holds it to that.

use std::collections::HashSet;
use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::access::Caller;
use crate::app::App;
use crate::journal::{ClaimError, Journal, Parts};
use crate::record::{
    Answer, Approval, Channel, Prompt, Reason, Record, Run, RunState, Text, ThreadKind, WhenBusy,
    fresh_id,
};
use crate::store::Spool;
use crate::turn::{Address, Event, Input, Intent, NewAnswer, NewPrompt, Request, Upload};

/// The error is a promise that was broken.
pub type Checked<T = ()> = Result<T, Box<dyn Error>>;

pub const THREADS: [&str; 2] = ["kept", "deleted"];

#[derive(Clone, Debug, PartialEq)]
pub enum Ack {
    /// With its text as an attachment too, if the flag is set.
    Prompt(String, bool),
    Answer(String),
    /// A message that was stored behind a question.
    Waiting(Text),
    /// A run's whole text, once it has ended.
    Said(String),
    Record(Record),
    /// A run outside any turn, and how it ended if it has.
    Run(String, Option<RunState>),
    Deleted,
}

pub type Acks = Vec<(&'static str, Ack)>;

pub struct Client {
    pub app: Arc<App>,
    pub journal: Arc<dyn Journal>,
    pub caller: Caller,
    pub acks: Arc<Mutex<Acks>>,
}

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}

impl Client {
    pub fn note(&self, thread: &'static str, ack: Ack) {
        self.acks.lock().unwrap().push((thread, ack));
    }

    async fn address(&self, thread: &str) -> io::Result<Address> {
        self.app.threads.address(&self.caller.account, ThreadKind::Web, thread).await
    }

    /// A whole turn, with every question approved.
    pub async fn say(&self, thread: &'static str, text: &str, attach: bool) -> Checked {
        let prompt = Self::prompt(fresh_id(), text, attach, Intent::New).await?;
        self.run(thread, prompt, Some(Ack::Prompt(text.into(), attach))).await
    }

    async fn prompt(id: String, text: &str, attach: bool, intent: Intent) -> io::Result<Input> {
        let mut spool = Spool::new(Path::new("").into());
        spool.write(text.as_bytes()).await?;
        let content = Box::new(io::Cursor::new(text.to_owned()));
        let files = attach.then_some(Upload { title: "a.txt".into(), content }).into_iter();
        Ok(Input::Prompt(NewPrompt { id: Some(id), text: spool, files: files.collect(), intent }))
    }

    fn approval(call: &str) -> Input {
        let answer = Some(Answer::Approve(Approval::Once));
        Input::Answer(NewAnswer { call: call.into(), attempt: None, answer }, None)
    }

    async fn run(&self, thread: &'static str, mut input: Input, mut ack: Option<Ack>) -> Checked {
        let address = self.address(thread).await?;
        loop {
            let request = Request::new(self.caller.clone(), address.clone(), input);
            let mut feed = self.app.agent.admit(request).await?.feed;
            if let Some(ack) = ack {
                self.note(thread, ack);
                let rival = self.journal.claim(&address.key, None).await;
                require(matches!(rival, Err(ClaimError::Held)), || "two claims at a time".into())?;
            }
            let mut said = String::new();
            let end = loop {
                match feed.next().await {
                    Event::Delta => said += feed.text(),
                    Event::Result { result, .. } => {
                        self.note(thread, Ack::Record(Record::Result(result)))
                    }
                    Event::End(end) => break end,
                    _ => {}
                }
            };
            let ending = end.ending.ok_or("a run has no ending")?;
            require(ending.error.is_none(), || format!("a turn failed: {ending:?}"))?;
            self.note(thread, Ack::Said(said));
            self.note(thread, Ack::Record(Record::End(ending)));
            let Some(question) = end.question else { break };
            let text = format!("do  9 behind {}", question.call.id);
            let note = Self::prompt(fresh_id(), &text, false, Intent::New).await?;
            let request = Request::new(self.caller.clone(), address.clone(), note);
            self.app.agent.send(request, WhenBusy::Notice).await?;
            self.note(thread, Ack::Waiting(Text::Inline(text)));
            (input, ack) = (Self::approval(&question.call.id), Some(Ack::Answer(question.call.id)));
        }
        // What waited has its turn now.
        while !self.app.threads.running().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    pub async fn rename(&self, thread: &'static str, title: &str) -> Checked {
        self.app.threads.rename(&self.address(thread).await?.key, title.into()).await?;
        self.note(thread, Ack::Record(Record::Title(title.into())));
        Ok(())
    }

    pub async fn delete(&self, thread: &'static str) -> Checked {
        self.acks.lock().unwrap().retain(|(about, _)| *about != thread);
        self.app.threads.delete(&self.address(thread).await?.key).await?;
        self.note(thread, Ack::Deleted);
        Ok(())
    }

    /// What a page does once it is back: approves what is asked, or else retries what failed.
    pub async fn carry_on(&self, thread: &'static str) -> Checked {
        let key = self.address(thread).await?.key;
        let Some(row) = self.app.threads.row(&key).await? else { return Ok(()) };
        let view = self.app.threads.thread(&key, &row);
        let state = view.state().await?;
        if let Some((call, _)) = state.question() {
            return self.run(thread, Self::approval(&call.id), None).await;
        }
        let Some(prompt) = state.prompt.filter(|_| row.ended == Some(Reason::Interrupted)) else {
            return Ok(());
        };
        let text = view.texts().whole(&prompt.text).await?;
        self.run(thread, Self::prompt(prompt.id, &text, false, Intent::Regenerate).await?, None)
            .await
    }

    /// Holds the journal against the acknowledgements, and the words of the tools that ran.
    pub async fn check(&self, ran: &str) -> Checked {
        let (mut started, acks) = (HashSet::new(), self.acks.lock().unwrap().clone());
        for thread in THREADS {
            let found = self.read(thread, &mut started).await?;
            for (_, ack) in acks.iter().filter(|(about, _)| *about == thread) {
                let is_kept = found.iter().any(|found| match (found, ack) {
                    (Ack::Said(all), Ack::Said(said)) => all.contains(said),
                    _ => found == ack,
                });
                require(is_kept, || {
                    format!("lost what was acknowledged: {:.200}", format!("{ack:?}"))
                })?;
            }
        }
        let mut seen = HashSet::new();
        for word in ran.lines() {
            require(seen.insert(word), || format!("the call {word} ran twice"))?;
            // A job's run is in no thread.
            require(started.contains(word) || word.starts_with("job-"), || {
                format!("the call {word} ran, and left no record")
            })?;
        }
        Ok(())
    }

    /// All that the thread could have acknowledged.
    async fn read(&self, thread: &str, started: &mut HashSet<String>) -> Checked<Vec<Ack>> {
        let key = self.address(thread).await?.key;
        let Some(row) = self.app.threads.row(&key).await? else { return Ok(vec![Ack::Deleted]) };
        let view = self.app.threads.thread(&key, &row);
        let (mut cursor, mut found) = (view.cursor(1, Parts::Include), Vec::new());
        let (mut said, mut open_run, mut follows_hole) = (String::new(), None, false);
        while let Some((seq, record)) = cursor.next(row.head).await? {
            let run = match &record {
                Record::Turn(turn) => Some(&turn.run),
                Record::Resume(run) => Some(run),
                _ => None,
            };
            // One run may begin several turns, for the messages that waited.
            if let Some(Run { id, .. }) = run {
                let is_alone = open_run.replace(id.clone()).is_none_or(|open| open == *id);
                require(is_alone || follows_hole, || {
                    format!("two claims at a time: a run begins at {seq}")
                })?;
            }
            // An ending that shares its write with the next turn can be torn out from before it.
            follows_hole = record == Record::Damaged;
            open_run.take_if(|_| matches!(record, Record::End(_)));
            match record {
                Record::Turn(turn) => {
                    let prompt = turn.prompt.ok_or("a turn has no prompt")?;
                    let text = view.texts().whole(&prompt.text).await?;
                    let is_attached = self.attachment(thread, &prompt).await? == text;
                    found.push(Ack::Prompt(text, is_attached));
                }
                Record::Part(part) if part.channel == Channel::Text => said += &part.text,
                Record::Answer(answer) => found.push(Ack::Answer(answer.call)),
                Record::Deferred(message) => found.push(Ack::Waiting(message.prompt.text)),
                Record::Start { call, .. } => drop(started.insert(call)),
                record => found.push(Ack::Record(record)),
            }
        }
        require(open_run.is_none() && !row.running, || {
            format!("a turn was left open in {thread}")
        })?;
        found.push(Ack::Said(said));
        Ok(found)
    }

    async fn attachment(&self, thread: &str, prompt: &Prompt) -> io::Result<String> {
        let (key, mut text) = (self.address(thread).await?.key, String::new());
        if let Some(file) = prompt.files.first()
            && let Some(mut blob) = self.app.store.open_blob(&key.blob_key(&file.name), 0).await?
        {
            blob.reader.read_to_string(&mut text).await?;
        }
        Ok(text)
    }
}
