//! What a server says of its models: the common list, and Ollama's and llama-server's own routes.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use crate::limits::MIB;
use crate::limits::model::MODEL_LIST_BYTES_MAX;
use crate::model::failure::Failure;
use crate::net::Response;
use crate::store::Spool;

pub struct Listed {
    pub id: String,
    pub window: Option<u64>,
    pub output_tokens_max: Option<u32>,
    pub lacks_tools: bool,
    /// Its thinking cannot be switched off.
    pub always_thinks: bool,
    pub is_llama_server: bool,
}

/// Each server has its own name for the window. The rest of an entry is skipped unread.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: String,
    owned_by: Value,
    max_input_tokens: Value,
    max_model_len: Value,
    context_length: Value,
    context_window: Value,
    max_context_length: Value,
    max_tokens: Value,
    meta: Value,
    capabilities: Value,
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entry = Entry::deserialize(deserializer)?;
        let count = |value: &Value| value.as_u64().filter(|tokens| *tokens > 0);
        let windows = [
            &entry.meta["n_ctx"],
            &entry.max_input_tokens,
            &entry.max_model_len,
            &entry.context_length,
            &entry.context_window,
            &entry.max_context_length,
        ];
        let can = &entry.capabilities;
        Ok(Self {
            window: windows.into_iter().find_map(count),
            output_tokens_max: count(&entry.max_tokens).and_then(|it| it.try_into().ok()),
            lacks_tools: can["function_calling"] == false,
            always_thinks: can["thinking"]["types"]["disabled"]["supported"] == false,
            is_llama_server: entry.owned_by == "llamacpp",
            id: entry.id,
        })
    }
}

#[derive(Deserialize)]
struct List {
    /// Ollama says null when it has no models.
    #[serde(deserialize_with = "Option::deserialize")]
    data: Option<Vec<Listed>>,
}

pub async fn list(endpoint: &Endpoint) -> Result<Vec<Listed>, Failure> {
    let mut body = spooled(endpoint, endpoint.get_models().await?).await?;
    let list = body.read_with(|reader| {
        if reader.fill_buf().is_ok_and(|start| start.starts_with(b"[")) {
            return serde_json::from_reader(reader);
        }
        serde_json::from_reader(reader).map(|list: List| list.data.unwrap_or_default())
    });
    list.await?
        .map_err(|_| Failure::permanent("the server sent no list of models; check the address"))
}

/// The entry for `model`, under any of the spellings that servers take for its id.
pub fn find<'a>(listed: &'a [Listed], model: &str) -> Option<&'a Listed> {
    let is_version = |rest: &str| {
        let date = rest.strip_prefix('-').filter(|date| date.len() == 8);
        rest == ":latest" || date.is_some_and(|date| date.parse::<u32>().is_ok())
    };
    // OpenRouter takes a way of routing after a colon, and Anthropic an alias for the newest.
    let family = model.strip_suffix("-latest").or(model.rsplit_once(':').map(|(name, _)| name));
    let names = || [Some(model), family].into_iter().flatten();
    let is_spelling = |entry: &&Listed| {
        let id = entry.id.strip_prefix("models/").unwrap_or(&entry.id);
        // llama-server has one model, which answers to any name.
        (entry.is_llama_server && listed.len() == 1)
            || names().any(|name| id.eq_ignore_ascii_case(name))
            || id.strip_prefix(model.trim_end_matches("-latest")).is_some_and(is_version)
    };
    listed.iter().find(|entry| entry.id == model).or_else(|| listed.iter().find(is_spelling))
}

/// The window with which Ollama has loaded the model, if it has. Any other server fails.
pub async fn ollama_window(endpoint: &Endpoint, model: &str) -> Result<Option<u64>, Failure> {
    #[derive(Deserialize)]
    struct Running {
        models: Vec<Loaded>,
    }
    #[derive(Deserialize)]
    struct Loaded {
        name: String,
        context_length: Option<u64>,
    }
    let Running { models } = ask(endpoint, "/api/ps", None).await?;
    let [tagged, model] = [format!("{model}:latest"), model.to_owned()];
    let is_it =
        |name: &str| name.eq_ignore_ascii_case(&model) || name.eq_ignore_ascii_case(&tagged);
    let loaded = models.into_iter().find(|loaded| is_it(&loaded.name));
    Ok(loaded.and_then(|loaded| loaded.context_length).filter(|tokens| *tokens > 0))
}

pub async fn ollama_lacks_tools(endpoint: &Endpoint, model: &str) -> bool {
    #[derive(Deserialize)]
    struct Shown {
        capabilities: Vec<String>,
    }
    let shown = ask(endpoint, "/api/show", Some(json!({ "model": model }))).await;
    shown.is_ok_and(|Shown { capabilities }| !capabilities.iter().any(|it| it == "tools"))
}

pub async fn llama_server_lacks_tools(endpoint: &Endpoint) -> bool {
    #[derive(Deserialize)]
    struct Properties {
        chat_template_caps: Value,
    }
    let properties = ask::<Properties>(endpoint, "/props", None).await;
    properties.is_ok_and(|it| it.chat_template_caps["supports_tools"] == false)
}

async fn ask<T: DeserializeOwned + Send + 'static>(
    endpoint: &Endpoint,
    route: &str,
    body: Option<Value>,
) -> Result<T, Failure> {
    let mut answer = spooled(endpoint, endpoint.ask_server(route, body).await?).await?;
    let read = answer.read_with(|reader| serde_json::from_reader(reader)).await?;
    read.map_err(|cause| Failure::permanent(format!("{route} cannot be read: {cause}")))
}

async fn spooled(endpoint: &Endpoint, mut response: Response) -> Result<Spool, Failure> {
    let mut spool = Spool::new(endpoint.spool_dir.clone());
    while let Some(chunk) = response.chunk().await? {
        spool.write(&chunk).await?;
        if spool.bytes() > MODEL_LIST_BYTES_MAX {
            let limit = MODEL_LIST_BYTES_MAX / MIB as u64;
            return Err(Failure::permanent(format!("the list of models is over {limit} MiB")));
        }
    }
    Ok(spool)
}
