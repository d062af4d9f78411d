//! What the two turn protocols share: taking a request in, and finding a stored thread.

use hyper::StatusCode;

use super::App;
use super::call::Call;
use super::failure::Failure;
use super::prompt::PromptPlaces;
use super::scan::{Scanner, Value};
use crate::access::Caller;
use crate::limits::{ID_BYTES_MAX, REQUEST_BYTES_MAX};
use crate::record::{Row, ThreadKey, ThreadKind};
use crate::turn::{Admitted, Envelope, NewAnswer, Refusal, Request, Wish};

/// A turn request, as its protocol reads it.
#[derive(Default)]
pub struct Posted {
    pub thread: String,
    pub run_id: Option<String>,
    /// The assistant message that the history ends in, and that the reply goes on with.
    pub message_id: Option<String>,
    /// That message's last call.
    pub last_call: Option<String>,
    pub ends_in_prompt: bool,
    pub prompt: Option<PromptPlaces>,
    pub answer: Option<NewAnswer>,
}

pub type ReadRequest = fn(&mut Scanner, Value) -> Result<Posted, Failure>;

/// Gives the request back too, for its encoder, with its prompt and answer taken.
pub async fn admit(
    call: &mut Call,
    caller: Caller,
    read: ReadRequest,
) -> Result<(Admitted, Posted), Failure> {
    let app = call.app.clone();
    let _body = app.read_a_body()?;
    let idempotency_key = call
        .request
        .headers()
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    let idempotency_key = checked_id(idempotency_key, "Idempotency-Key")?;
    let mut body = call.spool_body(REQUEST_BYTES_MAX).await?;
    let parsed = app.parse(&mut body, move |reader| {
        Scanner::open(reader).and_then(|(mut scanner, root)| read(&mut scanner, root))
    });
    let mut posted = parsed.await?;
    let is_from_user = posted.prompt.is_some();
    let prompt = match posted.prompt.take() {
        Some(places) => places.read(body, app.spool_dir.clone()).await?,
        None => None,
    };
    let wish = match (posted.answer.take(), prompt) {
        (Some(answer), prompt) => Wish::Answer(answer, prompt),
        (None, Some(prompt)) => Wish::Prompt(prompt),
        (None, None) if is_from_user => {
            return Err(Failure::bad_request(
                r#"the prompt is empty: /vercel reads a message's `parts`, as in [{"type":"text","text":"hi"}], and /agui its `content`"#,
            ));
        }
        (None, None) => {
            return Err(Failure::bad_request(
                "the request has neither a prompt (a last message from the user) nor an answer",
            ));
        }
    };
    let address = app.agent.address(&caller.account, ThreadKind::Web, &posted.thread).await?;
    // A thread stays with its sub-agent until `agent=` names another, or none.
    let named = call.query("agent").next();
    let agent = match named {
        Some(name) => Some(name).filter(|name| !name.is_empty()),
        None => app.agent.row(&address.key).await?.and_then(|row| row.agent),
    };
    agent.iter().try_for_each(|agent| app.check_agent(agent))?;
    let request = Request {
        envelope: Envelope { agent, ..call.envelope() },
        run_id: posted.run_id.clone(),
        message_id: posted.message_id.clone(),
        idempotency_key,
        ..Request::new(caller, address, wish)
    };
    let admitted = app.agent.admit(request).await.map_err(|refusal| app.refuse(refusal))?;
    Ok((admitted, posted))
}

/// An id that a client chose. An empty one counts as absent.
pub fn read_id(
    scanner: &mut Scanner,
    value: Option<Value>,
    name: &str,
) -> Result<Option<String>, Failure> {
    checked_id(scanner.optional_text(value, name)?, name)
}

fn checked_id(id: Option<String>, name: &str) -> Result<Option<String>, Failure> {
    match id.filter(|id| !id.is_empty()) {
        Some(id) if crate::record::escaped_bytes(&id) > ID_BYTES_MAX => Err(Failure::bad_request(
            format!("{name} is longer than the limit of {ID_BYTES_MAX} bytes"),
        )),
        id => Ok(id),
    }
}

pub fn last_message(
    scanner: &mut Scanner,
    messages: Option<Value>,
) -> Result<Option<Value>, Failure> {
    match messages {
        Some(messages) if !messages.is_list() => {
            Err(Failure::bad_request("`messages` must be a list"))
        }
        Some(messages) => scanner.last(messages),
        None => Ok(None),
    }
}

impl App {
    /// The caller's thread with this session id.
    pub(super) async fn stored(
        &self,
        caller: &Caller,
        session: &str,
    ) -> Result<(ThreadKey, Row), Failure> {
        self.stored_as(ThreadKind::Web, caller, session).await
    }

    /// As [`App::stored`], for a route that only reads. It also finds the caller's API sessions.
    pub(super) async fn readable(
        &self,
        caller: &Caller,
        session: &str,
    ) -> Result<(ThreadKey, Row), Failure> {
        let is_api = session.starts_with(ThreadKind::Api.prefix());
        self.stored_as(if is_api { ThreadKind::Api } else { ThreadKind::Web }, caller, session)
            .await
    }

    async fn stored_as(
        &self,
        kind: ThreadKind,
        caller: &Caller,
        session: &str,
    ) -> Result<(ThreadKey, Row), Failure> {
        if let Some(key) = ThreadKey::of_session(&caller.account, kind, session)
            && let Some(row) = self.agent.row(&key).await?
        {
            return Ok((key, row));
        }
        Err(self.refuse(Refusal::NoThread))
    }

    pub(super) fn check_agent(&self, name: &str) -> Result<(), Failure> {
        let is_known = self.agent.setup().config.agents.iter().any(|agent| agent.name == name);
        is_known
            .then_some(())
            .ok_or_else(|| Failure::bad_request(format!("Unknown agent '{name:.128}'")))
    }

    pub(super) fn refuse(&self, refusal: Refusal) -> Failure {
        let message = refusal.to_string();
        match refusal {
            Refusal::NoThread => Failure::not_found(message),
            Refusal::Busy | Refusal::Draining => Failure::unavailable(message),
            Refusal::Claimed(session) => {
                let base_path = &self.web.base_path;
                Failure::new(
                    StatusCode::CONFLICT,
                    format!("{message}; wait for it, or POST {base_path}/sessions/{session}/stop"),
                )
            }
            Refusal::QueueFull => Failure::new(StatusCode::TOO_MANY_REQUESTS, message),
            Refusal::TooLongToWait => Failure::too_large(message),
            Refusal::Contrary | Refusal::Spent(_) => Failure::new(StatusCode::CONFLICT, message),
            Refusal::Viewer => Failure::forbidden(message),
            Refusal::Storage(cause) => cause.into(),
        }
    }
}
