//! The records with which a run begins.

use std::collections::HashMap;
use std::fmt::Write;
use std::io;

use super::decide::{Opening, Resumption};
use crate::journal::Parts;
use crate::limits::{
    PROMPT_START_BYTES, REPLACED_ARGUMENTS_BYTES_MAX, REPLACED_CALLS_MAX, TITLE_CHARS,
};
use crate::record::{
    Answer, Answered, Block, Carried, FileRef, Prompt, Record, Run, Seq, Text, Turn, fresh_id, now,
};
use crate::store::{remove_file, save_file, unless_stored};
use crate::turn::read::Span;
use crate::turn::request::{Envelope, Input, NewAnswer, NewPrompt, Request};
use crate::turn::run::{RunContext, queue};

pub struct Opened {
    pub span: Span,
    pub message_id: String,
    pub repeat: bool,
    pub afresh: bool,
}

pub async fn open(run: &mut RunContext, request: Request, opening: Opening) -> io::Result<Opened> {
    let begun = Run {
        id: request.run_id.unwrap_or_else(fresh_id),
        message_id: request.message_id.unwrap_or_else(fresh_id),
        at: now(),
        model: run.setup.model.as_ref().map(|model| model.name().to_owned()),
        idempotency_key: request.idempotency_key,
        only_notes: false,
        is_copy: false,
        only_compacts: matches!(opening, Opening::Compact),
    };
    let message_id = begun.message_id.clone();
    let (answer, prompt) = match request.input {
        Input::Prompt(prompt) => (None, Some(prompt)),
        Input::Answer(answer, prompt) => (Some(answer), prompt),
        Input::Compact | Input::Reset => (None, None),
    };
    let prompt = prompt.map(|prompt| (prompt, request.envelope));
    let mut resumption = Resumption::default();
    match opening {
        Opening::Prompt { replaces, .. } => {
            take_prompt(run, begun, prompt.expect("only a prompt opens a turn"), replaces).await?;
        }
        Opening::Resume(planned) => {
            resumption = planned;
            resume(
                run,
                begun,
                answer.filter(|_| resumption.applies_answer),
                prompt.filter(|_| resumption.queues_prompt),
            )
            .await?;
        }
        Opening::Compact => {
            resumption.afresh = true;
            resume(run, begun, None, None).await?;
        }
        Opening::Reset => reset(run, begun).await?,
    }
    let state = &run.writer.state;
    let began_at = state.run.as_ref().map_or(state.head, |(seq, _)| *seq);
    let span = Span {
        turn: state.turn.map_or(1, |turn| turn.seq),
        shown_from: resumption.shown_from.unwrap_or(began_at),
        run: began_at,
    };
    Ok(Opened { span, message_id, repeat: resumption.repeat, afresh: resumption.afresh })
}

async fn take_prompt(
    run: &mut RunContext,
    begun: Run,
    (prompt, envelope): (NewPrompt, Envelope),
    replaces: Option<Box<Turn>>,
) -> io::Result<()> {
    let earlier = replaces.as_ref().and_then(|turn| turn.prompt.as_ref());
    let prompt = store_prompt(run, prompt, envelope, earlier.map_or(&[], |it| &it.files)).await?;
    let was_asking = run.writer.state.question().is_some();
    run.cancel_calls("the user moved on").await?;
    // Messages that waited behind a question are still wanted. After a crash they may be days old.
    queue::pass_over(run, &begun, !was_asking).await?;
    let title = match run.writer.row().title.is_empty() {
        true => Some(title_for(run, &prompt).await?),
        false => None,
    };
    let mut turn = run.writer.state.next_turn(begun, Some(prompt));
    if let Some(replaced) = replaces {
        (turn.parent, turn.unbroken_from) = (replaced.parent, None);
        turn.note = note_calls_run_after(run, replaced.parent).await?;
        let Carried { summary, context_estimate, told_of_pii, .. } = replaced.carried;
        turn.carried = Carried { summary, context_estimate, told_of_pii, ..turn.carried };
    }
    let records = std::iter::once(Record::Turn(turn)).chain(title.map(Record::Title));
    run.writer.commit(records.collect()).await.map(drop)
}

async fn resume(
    run: &mut RunContext,
    begun: Run,
    answer: Option<NewAnswer>,
    prompt: Option<(NewPrompt, Envelope)>,
) -> io::Result<()> {
    let queued = match prompt {
        Some((prompt, envelope)) => {
            Some(Record::Queued(store_prompt(run, prompt, envelope, &[]).await?))
        }
        None => None,
    };
    run.moving_on = queued.is_some();
    let mut records = vec![Record::Resume(begun)];
    let asked = run.writer.state.question().map(|(_, asked)| asked.question.clone());
    if let Some((question, mut answer)) = asked.zip(answer.and_then(|answer| answer.answer)) {
        if let Answer::Input(value) = &mut answer {
            *value = run.redactor.redact(value).into_owned();
        }
        records.push(Record::Answer(Answered {
            call: question.call,
            attempt: question.attempt,
            answer: run.writer.json(&answer).await?,
            author: run.caller.name.clone(),
            at: now(),
        }));
        run.answer = Some(answer);
    }
    records.extend(queued);
    run.writer.commit(records).await.map(drop)
}

async fn reset(run: &mut RunContext, begun: Run) -> io::Result<()> {
    run.cancel_calls("the conversation was reset").await?;
    let mut turn = run.writer.state.next_turn(begun, None);
    (turn.parent, turn.unbroken_from) = (None, None);
    turn.carried = Carried {
        call_ids: turn.carried.call_ids,
        reset_at: run.writer.state.head,
        ..Carried::default()
    };
    run.writer.commit(vec![Record::Turn(turn)]).await.map(drop)
}

/// A client that edits or regenerates sends the `stored` files again.
async fn store_prompt(
    run: &mut RunContext,
    mut prompt: NewPrompt,
    mut envelope: Envelope,
    stored: &[FileRef],
) -> io::Result<Prompt> {
    let (store, key) = (&*run.services.store, &run.writer.key);
    let mut files: Vec<FileRef> = Vec::new();
    for mut upload in std::mem::take(&mut prompt.files) {
        match save_file(store, key, &upload.title, &mut upload.content).await {
            Ok(file) => files.push(file),
            Err(cause) => {
                for file in files {
                    remove_file(store, key, &file).await?;
                }
                return Err(cause);
            }
        }
    }
    for file in files {
        envelope.files.push(unless_stored(store, key, file, stored).await?);
    }
    let text = match run.redacted(&mut prompt.text).await? {
        Some(redacted) => run.writer.text(&redacted).await?,
        None => run.writer.spooled(prompt.text).await?,
    };
    Ok(envelope.around(prompt.id, &run.caller, text))
}

async fn title_for(run: &mut RunContext, prompt: &Prompt) -> io::Result<String> {
    let start = run.thread().texts().start_of(&prompt.text, PROMPT_START_BYTES).await?;
    let named =
        prompt.files.first().filter(|_| start.is_empty()).map_or(&start, |file| &file.title);
    let mut title = named.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = title.char_indices().nth(TITLE_CHARS) {
        title.replace_range(end.., "...");
    }
    Ok(title)
}

/// Tells the model what was done in the turns after `kept`, since it will not see them.
async fn note_calls_run_after(run: &mut RunContext, kept: Option<Seq>) -> io::Result<Option<Text>> {
    let thread = run.thread();
    let (mut cursor, mut texts) =
        (thread.cursor(kept.map_or(1, |kept| kept + 1), Parts::Skip), thread.texts());
    let (mut is_replaced, mut calls, mut list, mut count) =
        (false, HashMap::new(), String::new(), 0);
    while let Some((_, record)) = cursor.next(thread.head).await? {
        match record {
            Record::Turn(_) => is_replaced = true,
            Record::Reply { .. } => calls.clear(),
            Record::Block(Block::Call(call)) if is_replaced => {
                drop(calls.insert(call.id.clone(), call))
            }
            Record::Start { call, .. } => {
                let Some(call) = calls.remove(&call) else { continue };
                count += 1;
                if count <= REPLACED_CALLS_MAX {
                    let arguments =
                        texts.start_of(&call.arguments, REPLACED_ARGUMENTS_BYTES_MAX).await?;
                    let _ = write!(list, "\n- {} {arguments}", call.name);
                }
            }
            _ => {}
        }
    }
    if count > REPLACED_CALLS_MAX {
        let _ = write!(list, "\n- and {} more", count - REPLACED_CALLS_MAX);
    }
    if count == 0 {
        return Ok(None);
    }
    let note = format!(
        "The user edited or regenerated the conversation from here. In the part that was replaced \
         these tool calls had already run, and their effects stand:{list}"
    );
    run.writer.text(&note).await.map(Some)
}
