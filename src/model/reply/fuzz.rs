//! What holds for any reply of a model.

use futures_util::FutureExt;
use serde::de::IgnoredAny;

use super::Decoder;
use super::assembly::{Assembly, Item};
use crate::config::Api;
use crate::limits::CALLS_PER_REPLY_MAX;
use crate::model::Output;
use crate::net::sse::Parser;
use crate::record::Stop;

/// Blocks are closed before anything else comes, and what will be sent back is valid JSON.
pub fn model_reply(input: &[u8]) {
    for api in [Api::Messages, Api::Chat, Api::Responses, Api::Ollama] {
        check(input, Decoder::new(api));
    }
}

fn check(mut input: &[u8], mut decoder: Decoder) {
    let (mut parser, mut reply) =
        (Parser::new(usize::MAX), Assembly::new(std::env::temp_dir().into()));
    while !reply.ended
        && let Ok(Some(event)) = parser.next(&mut input)
    {
        if decoder.event(&event, &mut reply).is_err() {
            break;
        }
    }
    if let Decoder::Chat(decoder) = &mut decoder {
        decoder.finish(&mut reply);
    }
    reply.finish(reply.stop.unwrap_or(Stop::Done));

    let (mut open, mut calls) = (None, 0);
    for item in reply.ready {
        match item {
            Item::Delta(kind, range) => {
                assert!(open.replace(kind).is_none_or(|open| open == kind));
                assert!(reply.text.get(range).is_some());
            }
            Item::BlockEnd(_) => assert!(open.take().is_some()),
            Item::Opaque(json) => assert!(open.is_none() && is_object(&json)),
            Item::Call(call) => {
                calls += 1;
                assert!(open.is_none() && calls <= CALLS_PER_REPLY_MAX + 1);
                // Nothing was spilled to disk, so nothing waits.
                if let Output::Call { name, mut arguments, .. } =
                    call.judge().now_or_never().unwrap().unwrap()
                {
                    let json = arguments.start(usize::MAX).now_or_never().unwrap().unwrap();
                    assert!(!name.is_empty() && is_object(&json), "{json}");
                }
            }
        }
    }
    assert!(open.is_none());
}

fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}
