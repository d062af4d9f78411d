//! A message that a program posts and then waits on: its body, and the run that answers it.

use hyper::StatusCode;
use serde_json::{Map, Value as Json};

use crate::access::Caller;
use crate::app::App;
use crate::limits::web::MESSAGE_BODY_BYTES_MAX;
use crate::peers::WireAnswer;
use crate::record::{Address, WhenBusy};
use crate::store::Spool;
use crate::turn::{
    Envelope, Follower, Input, Intent, MessageFeed, NewAnswer, NoRun, Refusal, Request,
};
use crate::web::http::context::RequestContext;
use crate::web::http::failure::Failure;
use crate::web::http::prompt::PromptPlaces;
use crate::web::http::scan::Scanner;
use crate::web::http::turns::refused;

/// The body's `text`, unless it is blank, and its other fields, which are short.
pub async fn message_body<T: serde::de::DeserializeOwned, const N: usize>(
    ctx: &mut RequestContext,
    fields: [&'static str; N],
    words_for_bad_json: &'static str,
) -> Result<(Option<Spool>, T), Failure> {
    let (app, bodies) = (ctx.app.clone(), ctx.bodies.clone());
    let _body = bodies.admit()?;
    let mut body = ctx.spool_body(MESSAGE_BODY_BYTES_MAX).await?;
    let read = bodies.parse(&mut body, move |reader| {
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
    let others = serde_json::from_value(others)
        .map_err(|cause| Failure::bad_request(format!("a field has the wrong type: {cause}")))?;
    Ok((text.read(body, app.state_dir.clone()).await?.map(|prompt| prompt.text), others))
}

pub fn required(text: Option<Spool>) -> Result<Spool, Failure> {
    text.ok_or_else(|| Failure::bad_request("text is required"))
}

/// A message that has been stored, or an answer that has been taken.
pub enum Sent {
    Message(Follower, String),
    Answer(Box<MessageFeed>),
}

impl Sent {
    /// The run that answers it, from just after the message.
    pub async fn run(self) -> Result<MessageFeed, NoRun> {
        match self {
            Self::Message(follower, id) => follower.run_of(&id).await,
            Self::Answer(feed) => Ok(*feed),
        }
    }
}

/// The message waits for a turn of its own, so that its sender gets its own reply.
pub async fn send(
    app: &App,
    caller: Caller,
    address: Address,
    text: Spool,
    envelope: Envelope,
) -> Result<Sent, Refusal> {
    let (follower, _) = Follower::start(&app.threads, &address.key).await?;
    let (input, id) = Input::message(text);
    let request = Request { envelope, ..Request::new(caller, address, input) };
    app.agent.send(request, WhenBusy::Wait).await?;
    Ok(Sent::Message(follower, id))
}

pub async fn send_answer(
    app: &App,
    caller: Caller,
    address: Address,
    wire: WireAnswer,
    envelope: Envelope,
) -> Result<Sent, Failure> {
    let answer = Some(wire.answer().map_err(Failure::bad_request)?);
    let input = Input::Answer(NewAnswer { call: wire.id, attempt: wire.attempt, answer }, None);
    let request = Request { envelope, ..Request::new(caller, address, input) };
    let admitted = app.agent.admit(request).await.map_err(|refusal| refused(app, refusal))?;
    match admitted.feed.refusal_cause() {
        Some(cause) => Err(Failure::new(StatusCode::CONFLICT, cause)),
        None => Ok(Sent::Answer(Box::new(admitted.feed.into()))),
    }
}
