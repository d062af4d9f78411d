//! The server's list of models, and the context window that it may give.

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::endpoint::Endpoint;
use super::failure::Failure;
use crate::limits::MIB;
use crate::limits::model::{
    MODEL_LIST_BYTES_MAX, MODEL_LIST_TIMEOUT, MODELS_MAX, WINDOW_RETRY_WAIT, WINDOW_TIMEOUT,
};
use crate::store::Spool;

struct Listed {
    id: String,
    window: Option<u64>,
}

/// Each server has its own name for the window. The rest of an entry is skipped unread.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: String,
    max_input_tokens: Value,
    max_model_len: Value,
    context_length: Value,
    context_window: Value,
    max_context_length: Value,
    meta: Value,
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entry = Entry::deserialize(deserializer)?;
        let windows = [
            &entry.meta["n_ctx"],
            &entry.max_input_tokens,
            &entry.max_model_len,
            &entry.context_length,
            &entry.context_window,
            &entry.max_context_length,
        ];
        let window = windows.into_iter().filter_map(Value::as_u64).find(|tokens| *tokens > 0);
        Ok(Self { id: entry.id, window })
    }
}

#[derive(Deserialize)]
struct List {
    /// Ollama says null when it has no models.
    data: Option<Vec<Listed>>,
}

async fn list(endpoint: &Endpoint) -> Result<Vec<Listed>, Failure> {
    let mut response = endpoint.get_models().await?;
    let mut spool = Spool::new(endpoint.spool_dir.clone());
    while let Some(chunk) = response.chunk().await? {
        spool.write(&chunk).await?;
        if spool.bytes() > MODEL_LIST_BYTES_MAX {
            let limit = MODEL_LIST_BYTES_MAX / MIB as u64;
            return Err(Failure::permanent(format!("the list of models is over {limit} MiB")));
        }
    }
    let list = spool.read_with(|reader| {
        if reader.fill_buf().is_ok_and(|start| start.starts_with(b"[")) {
            return serde_json::from_reader(reader);
        }
        serde_json::from_reader(reader).map(|list: List| list.data.unwrap_or_default())
    });
    list.await?.map_err(|cause| {
        Failure::permanent(format!(
            "the server sent no list of models ({cause}); check llm.base_url"
        ))
    })
}

pub async fn names(endpoint: &Endpoint) -> Result<Vec<String>, Failure> {
    let late = |_| Failure::permanent(format!("no list of models came in {MODEL_LIST_TIMEOUT:?}"));
    let listed = timeout(MODEL_LIST_TIMEOUT, Box::pin(list(endpoint))).await.map_err(late)??;
    let names = listed.into_iter().map(|model| model.id).filter(|id| !id.is_empty());
    Ok(names.take(MODELS_MAX).collect())
}

enum Knowledge {
    Settled(Option<u64>),
    AskAt(Instant),
}

pub struct Window(Mutex<Knowledge>);

impl Window {
    pub fn new(configured: Option<u64>) -> Self {
        Self(Mutex::new(match configured {
            Some(_) => Knowledge::Settled(configured),
            None => Knowledge::AskAt(Instant::now()),
        }))
    }

    pub async fn tokens(&self, endpoint: &Endpoint, model: &str) -> Option<u64> {
        let mut known = self.0.lock().await;
        if matches!(*known, Knowledge::AskAt(at) if at <= Instant::now()) {
            *known = match timeout(WINDOW_TIMEOUT, Box::pin(list(endpoint))).await {
                Ok(Ok(listed)) => Knowledge::Settled(window_of(&listed, model)),
                Ok(Err(failure)) if !failure.transient => Knowledge::Settled(None),
                _ => Knowledge::AskAt(Instant::now() + WINDOW_RETRY_WAIT),
            };
        }
        match *known {
            Knowledge::Settled(tokens) => tokens,
            Knowledge::AskAt(_) => None,
        }
    }
}

/// An alias is listed with its date, and a server with one model answers to any name.
fn window_of(listed: &[Listed], model: &str) -> Option<u64> {
    let is_dated = |id: &str| {
        let date = id.strip_prefix(model).and_then(|rest| rest.strip_prefix('-'));
        date.is_some_and(|date| date.len() == 8 && date.parse::<u32>().is_ok())
    };
    let found = listed.iter().find(|entry| entry.id == model);
    found.or_else(|| listed.iter().find(|entry| listed.len() == 1 || is_dated(&entry.id)))?.window
}
