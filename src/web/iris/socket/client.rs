//! What a client sends: messages, commands and answers.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use crate::access::Caller;
use crate::app::App;
use crate::peers::WireAnswer;
use crate::record::json::check_value_count;
use crate::record::{Address, ThreadKind, Via, WhenBusy, random_hex};
use crate::store::Spool;
use crate::turn::{Envelope, Input, Refusal, Request};
use crate::web::http::failure::Failure;
use crate::web::http::turns::{check_agent, refused};
use crate::web::iris::audience::{Audience, Notice};
use crate::web::iris::files::{Attachment, attached};
use crate::web::iris::message::send_answer;
use crate::web::iris::words::{CLEARED, COMPACTING, NOTHING_COMPACTED};

/// One socket's side of its thread.
#[derive(Clone)]
pub struct Client {
    pub app: Arc<App>,
    pub audience: Arc<Audience>,
    pub caller: Caller,
    pub address: Address,
    /// The sub-agent that its messages go to.
    pub agent: Option<String>,
    pub via: Via,
}

#[derive(Deserialize)]
struct Typed {
    r#type: String,
}

#[derive(Deserialize)]
struct Message {
    text: Option<String>,
    attachments: Option<Vec<Attachment>>,
}

#[derive(Deserialize)]
struct Command {
    action: String,
}

fn fields<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<T, Failure> {
    check_value_count(str::from_utf8(frame).unwrap_or_default())
        .map_err(|excess| Failure::too_large(format!("the frame has {excess}")))?;
    // serde quotes all of a value that has the wrong type.
    serde_json::from_slice(frame).map_err(|cause| {
        Failure::bad_request(format!("the frame is not valid: {:.200}", cause.to_string()))
    })
}

impl Client {
    /// As in Iris, what is not JSON or has another type is ignored.
    pub(super) async fn take(&self, frame: Bytes) {
        let r#type = match serde_json::from_slice(&frame) {
            Err(cause) if !cause.is_data() => return,
            typed => typed.ok().map(|Typed { r#type }| r#type),
        };
        let taken = async {
            match r#type.as_deref() {
                _ if self.address.kind == ThreadKind::Api => Err(Failure::forbidden(format!(
                    "Channel '{}' is read-only here; write to it through the session API",
                    self.address.channel()
                ))),
                Some("message") => {
                    let message = fields(&frame)?;
                    drop(frame);
                    self.message(message).await
                }
                Some("command") => self.command(&fields::<Command>(&frame)?.action).await,
                Some("answer") => self.answer(fields(&frame)?).await,
                _ => Ok(()),
            }
        };
        if let Err(failure) = taken.await {
            self.notify(Notice::Frame(json!({ "type": "error", "message": failure.message() })));
        }
    }

    fn notify(&self, notice: Notice) {
        self.audience.notify(&self.address.key, notice);
    }

    fn envelope(&self) -> Envelope {
        Envelope { agent: self.agent.clone(), via: self.via.clone(), ..Envelope::default() }
    }

    fn request(&self, input: Input) -> Request {
        let request = Request::new(self.caller.clone(), self.address.clone(), input);
        Request { envelope: self.envelope(), ..request }
    }

    async fn message(&self, Message { text, attachments }: Message) -> Result<(), Failure> {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
        let mut spool = Spool::new(self.app.state_dir.clone());
        for piece in text.trim().as_bytes().chunks(crate::limits::COPY_CHUNK_BYTES) {
            spool.write(piece).await?;
        }
        drop(text);
        let mut request = self.request(Input::message(spool).0);
        self.agent.iter().try_for_each(|agent| check_agent(&self.app, agent))?;
        request.envelope.files =
            attached(&self.app, &self.address, &attachments.unwrap_or_default()).await?;
        self.app.agent.send(request, WhenBusy::Join).await.map_err(|it| refused(&self.app, it))
    }

    async fn answer(&self, answer: WireAnswer) -> Result<(), Failure> {
        let (caller, address) = (self.caller.clone(), self.address.clone());
        send_answer(&self.app, caller, address, answer, self.envelope()).await.map(drop)
    }

    async fn command(&self, action: &str) -> Result<(), Failure> {
        let done = match action {
            "stop" => self.stop().await,
            "compact" => self.compact().await,
            "reset" => self.reset().await,
            _ => return Err(Failure::bad_request(format!("Unknown command '{action:.64}'"))),
        };
        done.map_err(|refusal| refused(&self.app, refusal))
    }

    /// Returns the bubble's id.
    fn remark(&self, text: &str) -> String {
        let id = random_hex::<24>();
        self.notify(Notice::Frame(json!({ "type": "final", "id": id, "text": text })));
        id
    }

    async fn stop(&self) -> Result<(), Refusal> {
        let (threads, key) = (&self.app.threads, &self.address.key);
        let row = threads.row(key).await?.unwrap_or_default();
        if !(row.running && row.latest_turn.is_some() && row.ended.is_none()) {
            self.remark("_Nothing running_");
            return Ok(());
        }
        let bubble = self.remark("_Stopping..._");
        self.notify(Notice::Stopping { bubble, at: row.head });
        Ok(threads.stop(key).await.map(drop)?)
    }

    async fn compact(&self) -> Result<(), Refusal> {
        match self.app.agent.admit(self.request(Input::Compact)).await {
            Err(Refusal::Claimed(_)) => {
                drop(self.remark("_Can't compact while running — click Stop_"))
            }
            Err(Refusal::NoThread) => {
                let id = self.remark(COMPACTING);
                let done = json!({ "type": "update", "id": id, "text": NOTHING_COMPACTED });
                self.notify(Notice::Frame(done));
            }
            admitted => drop(admitted?),
        }
        Ok(())
    }

    async fn reset(&self) -> Result<(), Refusal> {
        match self.app.agent.reset(&self.caller, &self.address).await {
            Err(Refusal::NoThread) => {
                self.remark(CLEARED);
                Ok(())
            }
            reset => reset.map(drop),
        }
    }
}
