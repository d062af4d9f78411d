//! A call that a sub-agent carries out. Its questions become this call's.

use tokio::sync::mpsc;

use super::run::Runner;
use super::settle::Halt;
use super::state::{DIRECT, OpenCall};
use crate::limits::LIVE_OUTPUT_PIECES_MAX;
use crate::peers::{self, Errand, Returned, Say};
use crate::record::{
    Answer, Asks, Channel, FarQuestion, Question, Reason, Record, Stop, Usage, now, sha256_hex,
};
use crate::tools::{Delegation, Outcome, abridged};

impl Runner {
    pub(super) async fn delegate(
        &mut self,
        open: &OpenCall,
        Delegation { agent, task }: Delegation,
        answer: Option<Answer>,
    ) -> Result<(), Halt> {
        let asked = open.asked.as_ref().map(|asked| &asked.question);
        let say = match (asked.and_then(|question| question.far.clone()), answer) {
            (None, _) => Say::Task(task),
            (Some(question), Some(answer)) => Say::Answer(question, answer),
            (Some(_), None) if self.moving_on => {
                return Ok(self.writer.cancel_calls("the user moved on").await?);
            }
            (Some(_), None) => return Err(self.writer.ask_again().await?),
        };
        if let Say::Task(task) = &say {
            self.audit("agent.task", &format!("{}: {task}", agent.name)).await;
        }
        self.writer.commit(vec![Record::Start { call: open.call.id.clone(), at: now() }]).await?;

        let errand = Errand {
            conversation: self.far_conversation(&agent.name),
            user: self.caller.name.clone(),
            hops: self.via.hops.saturating_add(1),
            say,
        };
        let (status, printed) = mpsc::channel(LIVE_OUTPUT_PIECES_MAX);
        let (stop, redactor) = (self.stop.clone(), self.redactor.clone());
        let sending = peers::send(&agent, errand, status, &redactor, &stop);
        let said = match self.relay_output(printed, Box::pin(sending)).await? {
            Ok(Returned::Asks(far, asks)) => return self.pass_question_on(open, far, &asks).await,
            Ok(Returned::Said(text)) => Ok(text),
            Err(cause) => Err(format!("the agent {} {cause}", agent.name)),
        };
        let result = said.as_deref().map(abridged).map_err(String::clone);
        self.finish(&open.call, Outcome::from(result)).await?;
        match self.writer.state.is_routed() {
            true => self.reply_with(said).await,
            false => Ok(()),
        }
    }

    /// An account's id is random, so no other account, here or on another box, has this name.
    fn far_conversation(&self, agent: &str) -> String {
        let (key, state) = (&self.writer.key, &self.writer.state);
        let since = format!("{}.{}", self.writer.row().created, state.carried.reset_at);
        format!("bothy-{}", sha256_hex(&[&key.account, &key.session, agent, &since]))
    }

    async fn pass_question_on(
        &mut self,
        open: &OpenCall,
        far: FarQuestion,
        asks: &Asks,
    ) -> Result<(), Halt> {
        let question = Question {
            call: open.call.id.clone(),
            attempt: open.asked.as_ref().map_or(1, |asked| asked.question.attempt + 1),
            kind: asks.kind(),
            asks: self.writer.json(asks).await?,
            far: Some(far),
        };
        self.writer.write(Record::Question(question)).await?;
        match self.moving_on {
            true => Ok(self.writer.cancel_calls("the user moved on").await?),
            false => Err(Reason::Asked.into()),
        }
    }

    /// In a thread that is routed to a sub-agent, its words are the reply.
    async fn reply_with(&mut self, said: Result<String, String>) -> Result<(), Halt> {
        let text = said.map_err(|cause| match self.stop.is_cancelled() {
            true => Reason::Stopped.into(),
            false => Halt::because(Reason::Error, cause),
        })?;
        self.writer.write(Record::Reply { at: now(), prefix: DIRECT.into() }).await?;
        self.writer.stream(Channel::Text, &text).await?;
        self.writer.close_block(None).await?;
        self.writer.write(Record::ReplyEnd { stop: Stop::Done, usage: Usage::default() }).await?;
        Ok(())
    }
}
