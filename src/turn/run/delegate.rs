//! A call that a sub-agent carries out. Its questions become this call's.

use tokio::sync::mpsc;

use super::context::{RunContext, Settled};
use crate::limits::LIVE_OUTPUT_PIECES_MAX;
use crate::limits::tools::OUTPUT_BYTES_MAX;
use crate::peers::{self, Errand, Returned, Say};
use crate::record::{
    Answer, Approval, Asks, Channel, FarQuestion, Question, Reason, Record, Stop, Usage, now,
    sha256_hex,
};
use crate::tools::{Delegation, WholeOutput, abridged};
use crate::turn::halt::Halt;
use crate::turn::state::{DIRECT, OpenCall};

pub async fn delegate(
    run: &mut RunContext,
    open: &OpenCall,
    Delegation { agent, task }: Delegation,
    answer: Option<Answer>,
) -> Result<Settled, Halt> {
    let asked = open.asked.as_ref().map(|asked| &asked.question);
    if let Some((Answer::Approve(approval), asked)) = answer.as_ref().zip(asked) {
        let asks: Asks = run.thread().texts().json(&asked.asks).await?;
        let action = match approval {
            Approval::No => "approval.no",
            Approval::Once => "approval.once",
            Approval::Always => "approval.always",
        };
        run.audit(action, asks.message()).await;
    }
    let say = match (asked.and_then(|question| question.far.clone()), answer) {
        (None, _) => Say::Task(task),
        (Some(question), Some(answer)) => Say::Answer(question, answer),
        (Some(_), None) if run.moving_on => {
            return Ok(run.move_on().await?);
        }
        (Some(_), None) => return Ok(run.writer.ask_again().await.map(|_| Settled::Asked)?),
    };
    if let Say::Task(task) = &say {
        run.audit("agent.task", &format!("{}: {task}", agent.name)).await;
    }
    run.writer
        .commit(vec![Record::Start { call: open.call.id.clone(), at: now(), digest: None }])
        .await?;

    let errand = Errand {
        conversation: far_conversation(run, &agent.name),
        user: run.caller.name.clone(),
        hops: run.via.hops.saturating_add(1),
        say,
    };
    let (status, printed) = mpsc::channel(LIVE_OUTPUT_PIECES_MAX);
    let (stop, redactor) = (run.stop.clone(), run.setup.toolbox.redactor_for(&agent.secrets).await);
    let sending = peers::send(&agent, errand, status, &redactor, &stop);
    let said = match run.relay_output(printed, Box::pin(sending)).await? {
        Ok(Returned::Asks(far, asks)) => return pass_question_on(run, open, far, &asks).await,
        Ok(Returned::Said(text)) => Ok(text),
        Err(cause) => Err(format!("the agent {} {cause}", agent.name)),
    };
    let result = said.as_deref().map(abridged).map_err(String::clone);
    let mut returned = super::result::Returned::from(result);
    if let Some(text) = said.as_ref().ok().filter(|text| text.len() > OUTPUT_BYTES_MAX) {
        let mut whole = WholeOutput::new(run.setup.state_dir.clone());
        whole.write(redactor.redact(text).as_bytes()).await;
        let (note, file) = whole.save(&*run.services.store, &run.writer.key).await;
        returned = returned.with_whole(Some(note), file);
    }
    run.finish(&open.call, returned).await?;
    match run.writer.state.is_routed() {
        true => reply_with(run, said).await,
        false => Ok(Settled::Done),
    }
}

/// An account's id is random, so no other account, here or on another box, has this name.
fn far_conversation(run: &RunContext, agent: &str) -> String {
    let (key, state) = (&run.writer.key, &run.writer.state);
    let since = format!("{}.{}", run.writer.row().created, state.carried.reset_at);
    format!("bothy-{}", sha256_hex(&[&key.account, &key.session, agent, &since]))
}

async fn pass_question_on(
    run: &mut RunContext,
    open: &OpenCall,
    far: FarQuestion,
    asks: &Asks,
) -> Result<Settled, Halt> {
    let question = Question {
        call: open.call.id.clone(),
        attempt: open.asked.as_ref().map_or(1, |asked| asked.question.attempt + 1),
        kind: asks.kind(),
        asks: run.writer.json(asks).await?,
        far: Some(far),
    };
    run.writer.write(Record::Question(question)).await?;
    match run.moving_on {
        true => Ok(run.move_on().await?),
        false => Ok(Settled::Asked),
    }
}

/// In a thread that is routed to a sub-agent, its words are the reply.
async fn reply_with(run: &mut RunContext, said: Result<String, String>) -> Result<Settled, Halt> {
    let text = said.map_err(|cause| match run.stop.is_cancelled() {
        true => Reason::Stopped.into(),
        false => Halt::because(Reason::Error, cause),
    })?;
    run.writer.write(Record::Reply { at: now(), prefix: DIRECT.into() }).await?;
    run.writer.stream(Channel::Text, &text).await?;
    run.writer.close_block(None).await?;
    run.writer.write(Record::ReplyEnd { stop: Stop::Done, usage: Usage::default() }).await?;
    Ok(Settled::Done)
}
