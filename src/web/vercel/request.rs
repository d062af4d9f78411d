//! What `useChat` posts.

use serde::Deserialize;

use crate::record::{Answer, Approval, QuestionKind};
use crate::turn::{Intent, NewAnswer};
use crate::web::failure::Failure;
use crate::web::prompt::{PromptPlaces, Source};
use crate::web::scan::{Scanner, Value};
use crate::web::turns::{AnswerFields, Posted, last_message, read_id};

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
            if let Some(parts) = parts.filter(|_| posted.answer.is_none()) {
                scanner.each(parts, |scanner, part| {
                    Ok(posted.answer = native_approval(scanner, part)?.or(posted.answer.take()))
                })?;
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
        _ => Ok(()),
    }
}

fn fisk_answer(scanner: &mut Scanner, answer: Value) -> Result<NewAnswer, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Subject {
        tool_use_id: String,
        kind: QuestionKind,
        attempt: Option<u32>,
    }
    let Subject { tool_use_id: call, kind, attempt } = scanner.parse(answer, "`fiskAnswer`")?;
    if call.is_empty() {
        return Err(Failure::bad_request("`fiskAnswer` has no call id (`toolUseId`)"));
    }
    let fields: AnswerFields = scanner.parse(answer, "`fiskAnswer`")?;
    Ok(NewAnswer { call, attempt, answer: Some(fields.or_declining().answer(kind)?) })
}

fn native_approval(scanner: &mut Scanner, part: Value) -> Result<Option<NewAnswer>, Failure> {
    let [state, call, approval] = scanner.fields(part, ["state", "toolCallId", "approval"])?;
    let state = scanner.optional_text(state.filter(Value::is_string), "a part's `state`")?;
    let Some((call, approval)) =
        call.zip(approval).filter(|_| state.as_deref() == Some("approval-responded"))
    else {
        return Ok(None);
    };
    let [id, approved] = scanner.fields(approval, ["id", "approved"])?;
    let approved = approved.ok_or_else(|| Failure::bad_request("an approval needs `approved`"))?;
    let approval =
        if scanner.parse(approved, "`approved`")? { Approval::Once } else { Approval::No };
    let call = scanner.text(call, "`toolCallId`")?;
    let attempt = scanner
        .optional_text(id, "an approval's `id`")?
        .and_then(|id| super::encode::attempt_of(&id, &call));
    Ok(Some(NewAnswer { call, attempt, answer: Some(Answer::Approve(approval)) }))
}
