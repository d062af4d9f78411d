//! The providers, driven through their public interface against a loopback server.

mod anthropic_replies;
mod any_reply;
mod bent_streams;
mod catalog;
mod dialects;
mod failures;
mod images;
mod ollama;
mod openai_replies;
mod requests;
mod responses;

use std::collections::VecDeque;
use std::io::Read;

use serde_json::{Value, json};

use super::*;
use crate::config::{Config, Overrides};
use crate::net::test_server::{Answer, Seen, TestServer};
use crate::record::{Block, Call, CallResult, Prompt};

const KEY: &str = "sk-test-0123456789";
const BOTH: [Provider; 2] = [Provider::Anthropic, Provider::OpenAi];

/// Hands out texts in pieces of three characters, and files of as many `x` as they claim.
#[derive(Clone, Default)]
struct History {
    messages: Arc<[Message]>,
    next: usize,
    open: VecDeque<char>,
}

#[async_trait]
impl Transcript for History {
    fn restart(&self) -> Box<dyn Transcript> {
        Box::new(Self { messages: self.messages.clone(), ..Self::default() })
    }

    async fn next(&mut self) -> io::Result<Option<Message>> {
        self.next += 1;
        Ok(self.messages.get(self.next - 1).cloned())
    }

    fn open(&mut self, text: &Text) {
        let Text::Inline(text) = text else { panic!("tests keep their texts inline") };
        self.open = text.chars().collect();
    }

    async fn piece(&mut self) -> io::Result<Option<String>> {
        let piece: String = self.open.drain(..self.open.len().min(3)).collect();
        Ok((!piece.is_empty()).then_some(piece))
    }

    async fn file(&self, file: &FileRef) -> io::Result<Option<Blob>> {
        let reader = Box::new(io::Cursor::new(vec![b'x'; file.bytes as usize]));
        Ok((!file.name.starts_with("gone")).then_some(Blob { bytes: file.bytes, reader }))
    }
}

fn text(text: &str) -> Text {
    Text::Inline(text.into())
}

fn user_with(words: &str, files: Vec<FileRef>) -> Message {
    Message::User(Prompt {
        id: "m".into(),
        author: "a".into(),
        at: 0,
        text: text(words),
        files,
        agent: None,
        end_user: None,
    })
}

fn user(words: &str) -> Message {
    user_with(words, Vec::new())
}

fn said(words: &str) -> Message {
    Message::Reply(vec![Block::Text(text(words))])
}

fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::Call(Call { id: id.into(), name: name.into(), arguments: text(arguments), fault: None })
}

fn result(call: &str, output: &str, is_error: bool, files: Vec<FileRef>) -> Message {
    let (call, output) = (call.into(), text(output));
    Message::Result(CallResult { call, output, is_error, denied: false, at: 0, files, end: None })
}

fn request(messages: &[Message]) -> Request {
    Request {
        system: "Be brief.".into(),
        tools: Arc::new([]),
        transcript: Box::new(History { messages: messages.into(), ..History::default() }),
        max_output_tokens: Some(8192),
    }
}

/// `settings` are more members of the `llm` mapping.
fn model_at(provider: Provider, url: &str, settings: &str) -> Model {
    let provider = provider.name();
    let yaml = format!("llm: {{provider: {provider}, model: m, base_url: '{url}', {settings}}}");
    let variable = |name: &str| name.ends_with("_API_KEY").then(|| KEY.to_owned());
    let config = Config::parse(&yaml, None, &Overrides::default(), &variable).unwrap();
    Model::new(&config.llm, std::env::temp_dir().into()).unwrap().unwrap()
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn stream(body: impl AsRef<[u8]>) -> Answer {
    Answer::new(200, "content-type: text/event-stream\r\n", body)
}

/// A whole reply that says "ok", which both decoders read.
fn ok() -> Answer {
    stream(sse(&[
        json!({"type": "content_block_delta", "index": 0, "delta": {"text": "ok"},
               "choices": [{"delta": {"content": "ok"}}]}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"},
               "choices": [{"finish_reason": "stop"}]}),
    ]))
}

fn refusal(status: u16, message: &str) -> Answer {
    Answer::new(status, "retry-after: 0\r\n", json!({"error": {"message": message}}).to_string())
}

/// One line for each block, call and ending.
async fn transcribe(model: &Model, request: Request) -> Vec<String> {
    let mut reply = match model.call(request).await {
        Ok(reply) => reply,
        Err(error) => return vec![format!("error {error}")],
    };
    let (mut lines, mut block) = (Vec::new(), String::new());
    loop {
        let (kind, piece) = match reply.next().await {
            Ok(Output::Text(piece)) => ("text ", piece),
            Ok(Output::Reasoning(piece)) => ("reasoning ", piece),
            Ok(Output::BlockEnd { signature }) => {
                let signed = signature.map(|it| format!(" signed {it}")).unwrap_or_default();
                lines.push(std::mem::take(&mut block) + &signed);
                continue;
            }
            Ok(other) => {
                assert_eq!(block, "", "a block was left open");
                let done = matches!(other, Output::Done { .. });
                lines.push(describe(other).await);
                if done { return lines } else { continue }
            }
            Err(error) => return [lines, vec![block, format!("error {error}")]].concat(),
        };
        assert!(piece.len() <= crate::limits::model::REPLY_PIECE_BYTES);
        block += if block.is_empty() { kind } else { "" };
        assert!(block.starts_with(kind), "kinds are mixed in one block");
        block += piece;
    }
}

async fn describe(output: Output<'_>) -> String {
    match output {
        Output::Opaque(json) => format!("opaque {json}"),
        Output::Call { id, name, mut arguments } => {
            let read = arguments.read_with(|reader| {
                let mut json = String::new();
                Read::read_to_string(reader, &mut json).map(|_| json)
            });
            format!("call {id} {name} {}", read.await.unwrap().unwrap())
        }
        Output::BadCall { id, name, cause } => format!("bad {id} {name} {cause}"),
        Output::Done { stop, usage } if usage == Usage::default() => format!("{stop:?}"),
        Output::Done { stop, usage: Usage { input, output, cache_read, cache_write } } => {
            format!("{stop:?} {input} {output} {cache_read} {cache_write}")
        }
        Output::Text(_) | Output::Reasoning(_) | Output::BlockEnd { .. } => unreachable!(),
    }
}

async fn answered(provider: Provider, answer: Answer) -> Vec<String> {
    answered_with(provider, "", answer).await
}

async fn answered_with(provider: Provider, settings: &str, answer: Answer) -> Vec<String> {
    let server = TestServer::start(move |_, _| answer.clone()).await;
    transcribe(&model_at(provider, &server.url, settings), request(&[user("hi")])).await
}

/// What `body` decodes to, which must be the same when it comes one byte at a time.
async fn decoded(provider: Provider, body: impl AsRef<[u8]>) -> Vec<String> {
    let lines = answered(provider, stream(&body)).await;
    assert_eq!(answered(provider, Answer::chunked(&body, 1)).await, lines, "byte by byte");
    lines
}

/// The request that a server gets.
async fn sent(provider: Provider, settings: &str, request: Request) -> Seen {
    let server = TestServer::start(|seen, _| ok_for(seen)).await;
    let lines = transcribe(&model_at(provider, &server.url, settings), request).await;
    assert_eq!(lines, ["text ok", "Done"]);
    server.seen().remove(0)
}

/// As [`ok`], in the API that the request is for.
fn ok_for(seen: &Seen) -> Answer {
    match seen.head.split([' ', '?']).nth(1).unwrap().rsplit_once('/').unwrap().1 {
        "chat" => stream(json!({"message": {"content": "ok"}, "done": true}).to_string()),
        "responses" => stream(sse(&[
            json!({"type": "response.output_text.delta", "delta": "ok"}),
            json!({"type": "response.completed", "response": {}}),
        ])),
        _ => ok(),
    }
}
