//! What a client sends: messages, commands and answers.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::Seat;
use super::outbound::Notice;
use crate::peers::WireAnswer;
use crate::record::{Manner, ThreadKind, random_hex};
use crate::store::Spool;
use crate::turn::{Envelope, Refusal, Request, Wish};
use crate::web::failure::Failure;
use crate::web::iris::files::Attachment;

pub const CLEARED: &str = "_Context cleared — starting fresh_";
pub const COMPACTING: &str = "_Compacting context..._";
pub const NOTHING_COMPACTED: &str = "_Compaction complete_";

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
    serde_json::from_slice(frame)
        .map_err(|cause| Failure::bad_request(format!("the frame is not valid: {cause}")))
}

impl Seat {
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

    fn envelope(&self) -> Envelope {
        Envelope { agent: self.agent.clone(), via: self.via.clone(), ..Envelope::default() }
    }

    fn request(&self, wish: Wish) -> Request {
        let request = Request::new(self.caller.clone(), self.address.clone(), wish);
        Request { envelope: self.envelope(), ..request }
    }

    async fn message(&self, Message { text, attachments }: Message) -> Result<(), Failure> {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
        let mut spool = Spool::new(self.app.spool_dir.clone());
        for piece in text.trim().as_bytes().chunks(crate::limits::COPY_CHUNK_BYTES) {
            spool.write(piece).await?;
        }
        drop(text);
        let mut request = self.request(Wish::message(spool).0);
        self.agent.iter().try_for_each(|agent| self.app.check_agent(agent))?;
        request.envelope.files =
            self.app.attached(&self.address, &attachments.unwrap_or_default()).await?;
        self.app.agent.send(request, Manner::Join).await.map_err(|it| self.app.refuse(it))
    }

    async fn answer(&self, answer: WireAnswer) -> Result<(), Failure> {
        let (caller, address) = (self.caller.clone(), self.address.clone());
        self.app.send_answer(caller, address, answer, self.envelope()).await.map(drop)
    }

    async fn command(&self, action: &str) -> Result<(), Failure> {
        let done = match action {
            "stop" => self.stop().await,
            "compact" => self.compact().await,
            "reset" => self.reset().await,
            _ => return Err(Failure::bad_request(format!("Unknown command '{action:.64}'"))),
        };
        done.map_err(|refusal| self.app.refuse(refusal))
    }

    /// Returns the bubble's id.
    fn remark(&self, text: &str) -> String {
        let id = random_hex::<24>();
        self.notify(Notice::Frame(json!({ "type": "final", "id": id, "text": text })));
        id
    }

    async fn stop(&self) -> Result<(), Refusal> {
        let (agent, key) = (&self.app.agent, &self.address.key);
        let row = agent.row(key).await?.unwrap_or_default();
        if !(row.running && row.latest_turn.is_some() && row.ended.is_none()) {
            self.remark("_Nothing running_");
            return Ok(());
        }
        let bubble = self.remark("_Stopping..._");
        self.notify(Notice::Stopping { bubble, at: row.head });
        Ok(agent.stop(key).await.map(drop)?)
    }

    async fn compact(&self) -> Result<(), Refusal> {
        match self.app.agent.admit(self.request(Wish::Compact)).await {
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
