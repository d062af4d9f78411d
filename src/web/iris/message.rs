//! A message that a program posts and then waits on: its body, and the run that answers it.

use hyper::StatusCode;
use serde_json::{Map, Value as Json};

use crate::access::Caller;
use crate::limits::web::MESSAGE_BODY_BYTES_MAX;
use crate::peers::WireAnswer;
use crate::record::{Address, Manner};
use crate::store::Spool;
use crate::turn::{Beats, Envelope, Intent, NewAnswer, Refusal, Request, Watch, Wish};
use crate::web::App;
use crate::web::call::Call;
use crate::web::failure::Failure;
use crate::web::prompt::PromptPlaces;
use crate::web::scan::Scanner;

impl Call {
    /// The body's `text`, unless it is blank, and its other fields, which are short.
    pub async fn message_body<T: serde::de::DeserializeOwned, const N: usize>(
        &mut self,
        fields: [&'static str; N],
        words_for_bad_json: &'static str,
    ) -> Result<(Option<Spool>, T), Failure> {
        let app = self.app.clone();
        let _body = app.read_a_body()?;
        let mut body = self.spool_body(MESSAGE_BODY_BYTES_MAX).await?;
        let read = app.parse(&mut body, move |reader| {
            let (mut scanner, root) = Scanner::open(reader)
                .map_err(|failure| failure.in_words(StatusCode::BAD_REQUEST, words_for_bad_json))?;
            let (mut text, mut others) = (PromptPlaces::new(None, Intent::New), Map::new());
            text.add_text(scanner.fields(root, ["text"])?[0])?;
            for (name, value) in fields.into_iter().zip(scanner.fields(root, fields)?) {
                others.insert(name.into(), scanner.optional(value, name)?.unwrap_or_default());
            }
            Ok((text, Json::Object(others)))
        });
        let (text, others) = read.await?;
        let others = serde_json::from_value(others).map_err(|cause| {
            Failure::bad_request(format!("a field has the wrong type: {cause}"))
        })?;
        Ok((text.read(body, app.spool_dir.clone()).await?.map(|prompt| prompt.text), others))
    }
}

pub fn required(text: Option<Spool>) -> Result<Spool, Failure> {
    text.ok_or_else(|| Failure::bad_request("text is required"))
}

/// A message that has been stored, or an answer that has been taken.
pub enum Sent {
    Message(Watch, String),
    Answer(Box<Beats>),
}

impl Sent {
    /// The run that answers it, from just after the message. The error says why there is none.
    pub async fn run(self) -> Result<Beats, String> {
        match self {
            Self::Message(watch, id) => watch.run_of(&id).await,
            Self::Answer(beats) => Ok(*beats),
        }
    }
}

impl App {
    /// The message waits for a turn of its own, so that its sender gets its own reply.
    pub async fn send(
        &self,
        caller: Caller,
        address: Address,
        text: Spool,
        envelope: Envelope,
    ) -> Result<Sent, Refusal> {
        let (watch, _) = self.agent.watch(&address.key).await?;
        let (wish, id) = Wish::message(text);
        let request = Request { envelope, ..Request::new(caller, address, wish) };
        self.agent.send(request, Manner::Wait).await?;
        Ok(Sent::Message(watch, id))
    }

    pub async fn send_answer(
        &self,
        caller: Caller,
        address: Address,
        wire: WireAnswer,
        envelope: Envelope,
    ) -> Result<Sent, Failure> {
        let answer = Some(wire.answer().map_err(Failure::bad_request)?);
        let wish = Wish::Answer(NewAnswer { call: wire.id, attempt: wire.attempt, answer }, None);
        let request = Request { envelope, ..Request::new(caller, address, wish) };
        let admitted = self.agent.admit(request).await.map_err(|refusal| self.refuse(refusal))?;
        match admitted.feed.refusal_cause() {
            Some(cause) => Err(Failure::new(StatusCode::CONFLICT, cause)),
            None => Ok(Sent::Answer(Box::new(admitted.into()))),
        }
    }
}
