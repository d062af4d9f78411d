//! What the two turn protocols share: taking a request in, and finding a stored thread.

use crate::access::Caller;
use crate::app::App;
use crate::limits::{ID_BYTES_MAX, REQUEST_BYTES_MAX};
use crate::record::{Row, ThreadKey, ThreadKind};
use crate::turn::{Admitted, Envelope, Input, NewAnswer, Refusal, Request};
use crate::web::http::context::RequestContext;
use crate::web::http::failure::Failure;
use crate::web::http::prompt::PromptPlaces;
use crate::web::http::scan::{Scanner, Value};
use crate::web::http::turns::{check_agent, refused};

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
    ctx: &mut RequestContext,
    caller: Caller,
    read: ReadRequest,
) -> Result<(Admitted, Posted), Failure> {
    let (app, bodies) = (ctx.app.clone(), ctx.bodies.clone());
    let _body = bodies.admit()?;
    let idempotency_key =
        ctx.idempotency_key()?.map(|key| String::from_utf8_lossy(key).into_owned());
    let mut body = ctx.spool_body(REQUEST_BYTES_MAX).await?;
    let parsed = bodies.parse(&mut body, move |reader| {
        Scanner::open(reader).and_then(|(mut scanner, root)| read(&mut scanner, root))
    });
    let mut posted = parsed.await?;
    let is_from_user = posted.prompt.is_some();
    let prompt = match posted.prompt.take() {
        Some(places) => places.read(body, app.state_dir.clone()).await?,
        None => None,
    };
    let input = match (posted.answer.take(), prompt) {
        (Some(answer), prompt) => Input::Answer(answer, prompt),
        (None, Some(prompt)) => Input::Prompt(prompt),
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
    let address = app.threads.address(&caller.account, ThreadKind::Web, &posted.thread).await?;
    // A thread stays with its sub-agent until `agent=` names another, or none.
    let named = ctx.query("agent").next();
    let agent = match named {
        Some(name) => Some(name).filter(|name| !name.is_empty()),
        None => app.threads.row(&address.key).await?.and_then(|row| row.agent),
    };
    agent.iter().try_for_each(|agent| check_agent(&app, agent))?;
    let request = Request {
        envelope: Envelope { agent, ..ctx.envelope() },
        run_id: posted.run_id.clone(),
        message_id: posted.message_id.clone(),
        idempotency_key,
        revision: ctx.query_number("revision")?,
        ..Request::new(caller, address, input)
    };
    let admitted = app.agent.admit(request).await.map_err(|refusal| refused(&app, refusal))?;
    Ok((admitted, posted))
}

/// An id that a client chose. An empty one counts as absent.
pub fn read_id(
    scanner: &mut Scanner,
    value: Option<Value>,
    name: &str,
) -> Result<Option<String>, Failure> {
    match scanner.optional_text(value, name)?.filter(|id| !id.is_empty()) {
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

/// The caller's thread with this session id.
pub async fn stored(
    app: &App,
    caller: &Caller,
    session: &str,
) -> Result<(ThreadKey, Row), Failure> {
    stored_as(app, ThreadKind::Web, caller, session).await
}

/// As [`stored`], for a route that only reads. It also finds the caller's API sessions.
pub async fn readable(
    app: &App,
    caller: &Caller,
    session: &str,
) -> Result<(ThreadKey, Row), Failure> {
    let is_api = session.starts_with(ThreadKind::Api.prefix());
    stored_as(app, if is_api { ThreadKind::Api } else { ThreadKind::Web }, caller, session).await
}

async fn stored_as(
    app: &App,
    kind: ThreadKind,
    caller: &Caller,
    session: &str,
) -> Result<(ThreadKey, Row), Failure> {
    if let Some(key) = ThreadKey::of_session(&caller.account, kind, session)
        && let Some(row) = app.threads.row(&key).await?
    {
        return Ok((key, row));
    }
    Err(refused(app, Refusal::NoThread))
}
