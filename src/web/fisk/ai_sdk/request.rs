//! What `useChat` posts.

use crate::record::{Answer, Approval};
use crate::turn::{Intent, NewAnswer};
use crate::web::fisk::answer::AnswerFields;
use crate::web::fisk::turns::{Posted, last_message, read_id};
use crate::web::http::failure::Failure;
use crate::web::http::prompt::{PromptPlaces, Source};
use crate::web::http::scan::{Scanner, Value};

pub fn read(scanner: &mut Scanner, root: Value) -> Result<Posted, Failure> {
    let [thread, messages, trigger, flagged, answer] =
        scanner.fields(root, ["id", "messages", "trigger", "messageId", "fiskAnswer"])?;
    let thread = read_id(scanner, thread, "`id`")?
        .ok_or_else(|| Failure::bad_request("the request has no thread id (`id`)"))?;
    let answer = answer.map(|answer| fisk_answer(scanner, answer)).transpose()?;
    let mut posted = Posted { thread, answer, ..Posted::default() };
    let Some(last) = last_message(scanner, messages)? else { return Ok(posted) };
    let [id, role, parts] = scanner.fields(last, ["id", "role", "parts"])?;
    let id = read_id(scanner, id, "a message's `id`")?;
    match scanner.optional_text(role, "a message's `role`")?.as_deref() {
        Some("user") => {
            let intent = match scanner.optional_text(trigger, "`trigger`")?.as_deref() {
                Some("regenerate-message") => Intent::Regenerate,
                _ if id.is_some() && read_id(scanner, flagged, "`messageId`")? == id => {
                    Intent::Edit
                }
                _ => Intent::New,
            };
            let mut prompt = PromptPlaces::new(id, intent);
            parts
                .map(|parts| {
                    scanner.each(parts, |scanner, part| add_part(scanner, part, &mut prompt))
                })
                .transpose()?;
            (posted.prompt, posted.ends_in_prompt) = (Some(prompt), true);
        }
        Some("assistant") => {
            posted.message_id = id;
            if let Some(parts) = parts {
                read_calls(scanner, parts, &mut posted)?;
            }
        }
        _ => {}
    }
    Ok(posted)
}

fn add_part(scanner: &mut Scanner, part: Value, prompt: &mut PromptPlaces) -> Result<(), Failure> {
    let [kind, text, url, name, media_type] =
        scanner.fields(part, ["type", "text", "url", "filename", "mediaType"])?;
    match (scanner.optional_text(kind, "a part's `type`")?.as_deref(), url) {
        (Some("text"), _) => prompt.add_text(text),
        (Some("file"), Some(url)) => prompt.add_file(scanner, name, media_type, Source::Url(url)),
        (Some("file"), None) => Err(Failure::bad_request("a file part has no `url`")),
        (Some("image" | "image_url"), _) => {
            Err(Failure::bad_request("send an image as a part of type `file`, with a data: `url`"))
        }
        _ => Ok(()),
    }
}

fn fisk_answer(scanner: &mut Scanner, answer: Value) -> Result<NewAnswer, Failure> {
    let [call, kind, attempt] = scanner.fields(answer, ["toolUseId", "kind", "attempt"])?;
    let call = read_id(scanner, call, "`fiskAnswer.toolUseId`")?
        .ok_or_else(|| Failure::bad_request("`fiskAnswer` has no call id (`toolUseId`)"))?;
    let kind = scanner
        .optional(kind, "`fiskAnswer.kind`")?
        .ok_or_else(|| Failure::bad_request("`fiskAnswer` has no `kind`"))?;
    let attempt = scanner.optional(attempt, "`fiskAnswer.attempt`")?;
    let answer = AnswerFields::read(scanner, answer)?.or_declining().answer(kind)?;
    Ok(NewAnswer { call, attempt, answer: Some(answer) })
}

/// The last call that the page has, and the last that its user answered with the SDK's own approval.
fn read_calls(scanner: &mut Scanner, parts: Value, posted: &mut Posted) -> Result<(), Failure> {
    let mut responded = None;
    scanner.each(parts, |scanner, part| {
        let [state, call, approval] = scanner.fields(part, ["state", "toolCallId", "approval"])?;
        let Some(call) = scanner.optional_text(call, "`toolCallId`")? else { return Ok(()) };
        let state = scanner.optional_text(state, "a call's `state`")?;
        if let Some(approval) = approval.filter(|_| state.as_deref() == Some("approval-responded"))
        {
            responded = Some((call.clone(), approval));
        }
        posted.last_call = Some(call);
        Ok(())
    })?;
    if let Some((call, approval)) = responded.filter(|_| posted.answer.is_none()) {
        posted.answer = Some(native_approval(scanner, call, approval)?);
    }
    Ok(())
}

fn native_approval(
    scanner: &mut Scanner,
    call: String,
    approval: Value,
) -> Result<NewAnswer, Failure> {
    let [id, approved] = scanner.fields(approval, ["id", "approved"])?;
    let approval = match scanner.optional(approved, "`approved`")? {
        Some(true) => Approval::Once,
        Some(false) => Approval::No,
        None => return Err(Failure::bad_request("an approval needs `approved`")),
    };
    let attempt = scanner
        .optional_text(id, "an approval's `id`")?
        .and_then(|id| super::encode::attempt_of(&id, &call));
    Ok(NewAnswer { call, attempt, answer: Some(Answer::Approve(approval)) })
}
