//! `harness.pii`: keeping personal data from the model.
//!
//! It is taken out as each request is written, so the journal and the user's screen keep it.

use std::io;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use super::context::RunContext;
use crate::access::personal::{Kind, Masker};
use crate::access::{Redactor, SECRET_MARK};
use crate::config::Pii;
use crate::model::{self, Transcript};
use crate::net::Url;
use crate::record::{Block, FileRef, Message, Reason, Record, Text, Warning};
use crate::store::{Blob, Spool};
use crate::turn::halt::Halt;
use crate::turn::state::{PII_REDACTED, PII_WITHHELD};

const WITHHELD: &str = "[Withheld from you, since it holds personal data.]";

/// Masks personal data in what one run sends to its model.
#[derive(Clone)]
pub struct Screen {
    mode: Pii,
    /// The first thing that a request was kept from showing.
    found: Arc<OnceLock<Kind>>,
}

impl Screen {
    pub async fn of(run: &mut RunContext) -> Result<Self, Halt> {
        let setup = run.setup.clone();
        let mode = match (setup.config.harness.pii, Url::parse(&setup.config.llm.base_url)) {
            (Some(mode), _) => mode,
            (None, Ok(server)) if run.attend(Box::pin(server.is_local())).await? => Pii::Off,
            (None, _) => Pii::Redact,
        };
        Ok(Self { mode, found: Arc::default() })
    }

    /// Under `reject`, ends a turn whose prompt holds personal data.
    pub async fn check_prompt(&self, run: &RunContext) -> Result<(), Halt> {
        let Some(prompt) = run.writer.state.prompt.as_ref().filter(|_| self.mode == Pii::Reject)
        else {
            return Ok(());
        };
        let (mut texts, mut masker) = (run.thread().texts(), Masker::default());
        texts.open(&prompt.text);
        while let Some(piece) = texts.piece().await? {
            masker.push(&piece);
        }
        masker.finish("");
        masker.found.map_or(Ok(()), |kind| {
            let cause = format!(
                "the message holds {}, so it was not sent to the model (`harness.pii.mode` is `reject`)",
                kind.in_words()
            );
            Err(Halt::because(Reason::Error, cause))
        })
    }

    /// For what bothy adds to the system prompt from users' words, such as their memories.
    pub fn mask(&self, text: String) -> String {
        if self.mode == Pii::Off {
            return text;
        }
        let mut masker = Masker::default();
        let masked = masker.finish(&text);
        masker.found.inspect(|kind| _ = self.found.set(*kind));
        masked
    }

    pub fn apply(&self, request: model::Request) -> model::Request {
        match self.mode {
            Pii::Off => request,
            _ => model::Request { transcript: self.around(request.transcript), ..request },
        }
    }

    /// For a request to summarise. Its one text holds many messages, so it is never withheld whole.
    pub fn apply_to_excerpt(mut self, request: model::Request) -> model::Request {
        if self.mode == Pii::Reject {
            self.mode = Pii::Redact;
        }
        self.apply(request)
    }

    fn around(&self, inner: Box<dyn Transcript>) -> Box<dyn Transcript> {
        let (screen, signed) = (self.clone(), Vec::new());
        Box::new(Screened { inner, screen, signed, may_withhold: false, reading: Reading::Ended })
    }

    /// Says so in the chat, the first time that something is kept from the model.
    pub async fn tell(&self, run: &mut RunContext) -> io::Result<()> {
        let Some(found) = self.found.get().filter(|_| !run.writer.state.carried.told_of_pii) else {
            return Ok(());
        };
        let (kind, how) = match self.mode {
            Pii::Reject => (PII_WITHHELD, "gets no message or result that holds personal data"),
            _ => (PII_REDACTED, "sees a placeholder for such personal data"),
        };
        let text = format!(
            "{} was kept from the model, which {how}. You see the original. An owner can change \
             this with `harness.pii.mode`",
            found.in_words()
        );
        run.writer.write(Record::Warning(Warning::new(kind, text))).await.map(drop)
    }

    /// Why a call must not run, if it holds a placeholder: the tool would take that for the value.
    pub async fn fault_in(&self, arguments: &mut Spool) -> io::Result<Option<String>> {
        let personal =
            Kind::ALL.map(Kind::placeholder).into_iter().filter(|_| self.mode != Pii::Off);
        // A model may drop the brackets, or encode them for an address.
        let marks = personal.chain([SECRET_MARK]).map(|mark| mark.trim_matches(['[', ']']));
        let mut scan = Redactor::new(marks).stream();
        let holds = arguments.read_with(move |reader| scan.finds_in(reader)).await??;
        Ok(holds.then(|| {
            "not run: its arguments hold a placeholder, not the real value. The user can run the \
             tool directly with that value"
                .into()
        }))
    }
}

struct Screened {
    inner: Box<dyn Transcript>,
    screen: Screen,
    /// The texts of the latest message that its provider wants back exactly as it made them.
    signed: Vec<Text>,
    may_withhold: bool,
    reading: Reading,
}

enum Reading {
    Verbatim,
    Masking(Masker),
    /// It goes whole or not at all, and has not been looked through yet.
    Unchecked(Text),
    Ended,
}

impl Screened {
    /// The next piece that is not empty.
    async fn masked(&mut self, mut masker: Masker) -> io::Result<Option<String>> {
        let (text, has_ended) = loop {
            match self.inner.piece().await?.map(|piece| masker.push(&piece)) {
                Some(text) if text.is_empty() => {}
                Some(text) => break (text, false),
                None => break (masker.finish(""), true),
            }
        };
        masker.found.inspect(|kind| _ = self.screen.found.set(*kind));
        if !has_ended {
            self.reading = Reading::Masking(masker);
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    async fn checked(&mut self, text: Text) -> io::Result<Option<String>> {
        let mut masker = Masker::default();
        while let Some(piece) = self.inner.piece().await? {
            masker.push(&piece);
        }
        masker.finish("");
        if let Some(kind) = masker.found {
            _ = self.screen.found.set(kind);
            return Ok(Some(WITHHELD.into()));
        }
        self.inner.open(&text);
        self.reading = Reading::Verbatim;
        self.inner.piece().await
    }
}

#[async_trait]
impl Transcript for Screened {
    fn restart(&self) -> Box<dyn Transcript> {
        self.screen.around(self.inner.restart())
    }

    async fn next(&mut self) -> io::Result<Option<Message>> {
        let message = self.inner.next().await?;
        self.may_withhold = self.screen.mode == Pii::Reject
            && matches!(message, Some(Message::User(_) | Message::Result(_)));
        self.signed.clear();
        if let Some(Message::Reply(blocks)) = &message {
            for block in blocks {
                match block {
                    Block::Reasoning { text, signature: Some(signature) } => {
                        self.signed.extend([text.clone(), signature.clone()]);
                    }
                    Block::Opaque(json) => self.signed.push(json.clone()),
                    _ => {}
                }
            }
        }
        Ok(message)
    }

    fn open(&mut self, text: &Text) {
        self.inner.open(text);
        self.reading = match self.may_withhold {
            true => Reading::Unchecked(text.clone()),
            false if self.signed.contains(text) => Reading::Verbatim,
            false => Reading::Masking(Masker::default()),
        };
    }

    async fn piece(&mut self) -> io::Result<Option<String>> {
        match std::mem::replace(&mut self.reading, Reading::Ended) {
            Reading::Verbatim => {
                self.reading = Reading::Verbatim;
                self.inner.piece().await
            }
            Reading::Masking(masker) => self.masked(masker).await,
            Reading::Unchecked(text) => self.checked(text).await,
            Reading::Ended => Ok(None),
        }
    }

    async fn file(&self, file: &FileRef) -> io::Result<Option<Blob>> {
        self.inner.file(file).await
    }
}
