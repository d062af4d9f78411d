//! Asking a server what it is, before the first call.

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::catalog;
use super::endpoint::Endpoint;
use crate::limits::model::{SURVEY_RETRY_WAIT, SURVEY_TIMEOUT};
use crate::model::dialect::Thinking;
use crate::model::failure::Failure;
use crate::model::known::SharedKnown;

enum Progress {
    DueAt(Instant),
    Done,
    /// Its window is known only while the model is loaded, and may differ from load to load.
    FoundOllama,
}

pub struct Survey(Mutex<Progress>);

impl Survey {
    pub fn new() -> Self {
        Self(Mutex::new(Progress::DueAt(Instant::now())))
    }

    /// Brings `known` up to date. A server that cannot be asked leaves it as it is.
    pub async fn refresh(&self, endpoint: &Endpoint, model: &str, known: &SharedKnown) {
        let mut progress = self.0.lock().await;
        match *progress {
            Progress::DueAt(at) if at <= Instant::now() => {
                let is_local = endpoint.is_local().await;
                known.lock().is_local = is_local;
                *progress = match timeout(SURVEY_TIMEOUT, survey(endpoint, model, known)).await {
                    Ok(Ok(progress)) => progress,
                    Ok(Err(failure)) if failure.transient => Progress::DueAt(at),
                    Ok(Err(_)) => Progress::Done,
                    Err(_) => Progress::DueAt(Instant::now() + SURVEY_RETRY_WAIT),
                };
            }
            Progress::FoundOllama => {
                drop(progress);
                let loaded = timeout(SURVEY_TIMEOUT, catalog::ollama_window(endpoint, model)).await;
                if let Ok(Ok(Some(window))) = loaded {
                    known.lock().window = Some(window);
                }
            }
            Progress::DueAt(_) | Progress::Done => {}
        }
    }
}

async fn survey(
    endpoint: &Endpoint,
    model: &str,
    known: &SharedKnown,
) -> Result<Progress, Failure> {
    let listed = catalog::list(endpoint).await?;
    // A server with one model may well answer to any name.
    let entry = catalog::find(&listed, model).or(listed.first().filter(|_| listed.len() == 1));
    if let Some(entry) = entry {
        let mut known = known.lock();
        (known.window, known.lacks_tools) = (entry.window, entry.lacks_tools);
        known.dialect.output_tokens_max = entry.output_tokens_max.unwrap_or(u32::MAX);
        if entry.always_thinks {
            known.dialect.thinking = Some(Thinking::Adaptive);
        }
    }
    let may_be_ollama = known.lock().dialect.may_be_ollama;
    if entry.is_some_and(|entry| entry.is_llama_server) {
        let lacks_tools = catalog::llama_server_lacks_tools(endpoint).await;
        known.lock().lacks_tools = lacks_tools;
    } else if may_be_ollama && entry.is_none_or(|entry| entry.window.is_none()) {
        let window = match catalog::ollama_window(endpoint, model).await {
            Ok(window) => window,
            Err(failure) if failure.status.is_some() => return Ok(Progress::Done),
            Err(failure) => return Err(failure),
        };
        known.lock().dialect.adopt_ollama();
        known.lock().window = window;
        let lacks_tools = catalog::ollama_lacks_tools(endpoint, model).await;
        known.lock().lacks_tools = lacks_tools;
        return Ok(Progress::FoundOllama);
    }
    Ok(Progress::Done)
}
