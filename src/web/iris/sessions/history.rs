//! `GET /sessions/{id}/history`

use serde_json::{Value, json};

use super::session;
use crate::access::Caller;
use crate::net::pipe::Pipe;
use crate::record::{Address, Block, Call, Message, Millis, Text, rfc3339};
use crate::turn::{Entry, Messages};
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::Outcome;
use crate::web::http::json_writer::JsonWriter;
use crate::web::iris::files::local;

/// In Slack's form.
pub fn timestamp(at: Millis) -> String {
    format!("{}.{:03}000", at / 1000, at % 1000)
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, row) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let (thread, permit) = (ctx.app.threads.thread(&address.key, &row), ctx.open_stream()?);
    let mut messages = Messages::all(&thread).await?;
    let body = Pipe::new(|sink| async move {
        let (_permit, mut out) = (permit, JsonWriter { sink, texts: thread.texts() });
        out.sink.raw(r#"{"history":["#);
        let (mut comma, mut calls) = ("", Vec::new());
        while let Some(entry) = messages.next().await? {
            let Some((fields, texts)) = shown(entry, &address, &mut calls) else { continue };
            out.sink.raw(std::mem::replace(&mut comma, ","));
            out.open_object(fields);
            out.joined_field("text", &texts).await?;
            out.sink.raw("}");
        }
        out.sink.raw("]}");
        Ok(())
    });
    Ok(typed("application/json", body))
}

/// An entry's other fields and its text, if anything was said or declined in it. `calls` are
/// those of the latest reply.
fn shown(
    Entry { at, message, .. }: Entry,
    address: &Address,
    calls: &mut Vec<Call>,
) -> Option<(Value, Vec<Text>)> {
    let fields = |at, user: &str, is_bot: bool| json!({ "date": rfc3339(at), "ts": timestamp(at), "user": user, "attachments": [], "isBot": is_bot });
    match message {
        Message::User(prompt) => {
            let user = prompt.end_user.as_ref().map_or(&prompt.author, |person| &person.id);
            let mut entry = fields(prompt.at, user, false);
            if let Some(name) = prompt.end_user.and_then(|person| person.name) {
                entry["userName"] = name.into();
            }
            let attached = |file| json!({ "local": local(address, file), "original": file.title });
            entry["attachments"] = prompt.files.iter().map(attached).collect();
            Some((entry, vec![prompt.text]))
        }
        Message::Reply(blocks) => {
            *calls = blocks.iter().filter_map(Block::call).cloned().collect();
            let said = blocks.into_iter().filter_map(|block| match block {
                Block::Text(text) => Some(text),
                _ => None,
            });
            Some((fields(at, "bot", true), said.collect::<Vec<_>>()))
                .filter(|(_, said)| !said.is_empty())
        }
        Message::Result(result) if result.denied => {
            let name = &calls.iter().find(|call| call.id == result.call)?.name;
            let mut entry = fields(at, "bot", true);
            entry["declined"] = name.as_str().into();
            Some((entry, vec![Text::Inline(format!("_Declined, and not run: {name}_"))]))
        }
        Message::Note(_) | Message::Result(_) => None,
    }
}
