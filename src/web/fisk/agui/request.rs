//! What an AG-UI client posts.

use super::interrupt;
use crate::record::fresh_id;
use crate::turn::{Intent, NewAnswer};
use crate::web::fisk::answer::AnswerFields;
use crate::web::fisk::turns::{Posted, last_message, read_id};
use crate::web::http::failure::Failure;
use crate::web::http::prompt::{PromptPlaces, Source};
use crate::web::http::scan::{Scanner, Value};

pub fn read(scanner: &mut Scanner, root: Value) -> Result<Posted, Failure> {
    let [thread, snake_thread, run, snake_run, messages, resume] =
        scanner.fields(root, ["threadId", "thread_id", "runId", "run_id", "messages", "resume"])?;
    let thread = read_id(scanner, thread.or(snake_thread), "`threadId`")?;
    let thread =
        thread.ok_or_else(|| Failure::bad_request("the request has no thread id (`threadId`)"))?;
    let run_id = Some(read_id(scanner, run.or(snake_run), "`runId`")?.unwrap_or_else(fresh_id));
    let answer = resume.map(|resume| answer(scanner, resume)).transpose()?.flatten();
    let prompt = last_message(scanner, messages)?
        .map(|message| prompt(scanner, message))
        .transpose()?
        .flatten();
    Ok(Posted { thread, run_id, prompt, answer, ..Posted::default() })
}

fn prompt(scanner: &mut Scanner, message: Value) -> Result<Option<PromptPlaces>, Failure> {
    let [id, role, content] = scanner.fields(message, ["id", "role", "content"])?;
    if scanner.optional_text(role, "a message's `role`")?.as_deref() != Some("user") {
        return Ok(None);
    }
    let mut prompt =
        PromptPlaces::new(read_id(scanner, id, "a message's `id`")?, Intent::Unflagged);
    match content {
        Some(parts) if parts.is_list() => {
            scanner.each(parts, |scanner, part| add_part(scanner, part, &mut prompt))?
        }
        text => prompt.add_text(text)?,
    }
    Ok(Some(prompt))
}

fn add_part(scanner: &mut Scanner, part: Value, prompt: &mut PromptPlaces) -> Result<(), Failure> {
    let [kind, text, source, metadata, name, mut media_type, mut data, mut url, id] = scanner
        .fields(
            part,
            ["type", "text", "source", "metadata", "filename", "mimeType", "data", "url", "id"],
        )?;
    match scanner.optional_text(kind, "a part's `type`")?.as_deref() {
        Some("text") => return prompt.add_text(text),
        Some("binary") => url = url.or(id),
        Some("image_url") => {
            return Err(Failure::bad_request(
                "send an image as a part of type `image`, with a `source`",
            ));
        }
        _ => {}
    }
    if let Some(source) = source {
        let [kind, value, source_type] = scanner.fields(source, ["type", "value", "mimeType"])?;
        media_type = source_type;
        match scanner.optional_text(kind, "a source's `type`")?.as_deref() {
            Some("data") => data = value,
            _ => url = value,
        }
    }
    let [described_name] = metadata
        .map(|metadata| scanner.fields(metadata, ["filename"]))
        .transpose()?
        .unwrap_or_default();
    match data.map(Source::Base64).or(url.map(Source::Url)) {
        Some(source) => prompt.add_file(scanner, name.or(described_name), media_type, source),
        None => Ok(()),
    }
}

fn answer(scanner: &mut Scanner, resume: Value) -> Result<Option<NewAnswer>, Failure> {
    let (mut entries, mut found) = (0, None);
    scanner.each(resume, |scanner, entry| {
        entries += 1;
        if found.is_none() {
            found = resume_entry(scanner, entry)?;
        }
        Ok(())
    })?;
    if !resume.is_list() || entries > 0 && found.is_none() {
        return Err(Failure::bad_request(
            "`resume` must be a list with an `interruptId` of the form <kind>:<call id>",
        ));
    }
    Ok(found)
}

fn resume_entry(scanner: &mut Scanner, entry: Value) -> Result<Option<NewAnswer>, Failure> {
    let [id, snake_id, status, payload] =
        scanner.fields(entry, ["interruptId", "interrupt_id", "status", "payload"])?;
    let id = scanner.optional_text(id.or(snake_id), "`interruptId`")?.unwrap_or_default();
    let Some((kind, call, attempt)) = interrupt::parse_id(&id) else { return Ok(None) };
    let answer = match scanner.optional_text(status, "`status`")?.as_deref() {
        Some("cancelled") => None,
        Some("resolved") | None => {
            let fields = payload.map(|payload| AnswerFields::read(scanner, payload)).transpose()?;
            Some(fields.unwrap_or_default().answer(kind)?)
        }
        Some(other) => {
            return Err(Failure::bad_request(format!(
                "`status` must be resolved or cancelled, not {other:?}"
            )));
        }
    };
    Ok(Some(NewAnswer { call: call.to_owned(), attempt: Some(attempt), answer }))
}
