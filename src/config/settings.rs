//! What the owner sets in the console. It fills in what the file and the flags leave unset.

use serde::{Deserialize, Serialize};

use super::{Builtin, Config, Secret, llm};
use crate::limits::config::{MODEL_NAME_BYTES_MAX, SETTING_PROMPT_BYTES_MAX};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub context_tokens: Option<u64>,
    pub system_prompt: Option<String>,
    pub builtins: Option<Vec<String>>,
}

const KEYS: [&str; 6] = [
    "llm.provider",
    "llm.model",
    "llm.base_url",
    "llm.context_tokens",
    "system_prompt",
    "harness.builtins",
];

impl Config {
    /// The settings that the file or a flag has taken out of the console's hands.
    pub fn locked_settings(&self) -> Vec<&'static str> {
        KEYS.into_iter().filter(|key| self.file_sets(key)).collect()
    }

    pub fn with_settings(&self, settings: &Settings) -> Result<Self, String> {
        let mut config = self.clone();
        let free = |key| !self.file_sets(key);
        let llm = &mut config.llm;
        if let Some(name) = settings.provider.as_ref().filter(|_| free("llm.provider")) {
            llm.provider = name.parse().map_err(|cause| format!("the provider {cause}"))?;
            let variable = |name: &str| std::env::var(name).ok();
            llm.api_key = llm::inherited_key(llm.provider, &variable);
            if free("llm.base_url") {
                llm.base_url = llm::inherited_base(llm.provider, llm.allow_http, &variable)?;
            }
        }
        if let Some(text) = settings.base_url.as_ref().filter(|_| free("llm.base_url")) {
            llm.base_url = llm::checked_base(text, llm.allow_http)
                .map_err(|cause| format!("the address {cause}"))?;
        }
        if free("llm.model") {
            llm.model = short(&settings.model, "the model's name", MODEL_NAME_BYTES_MAX)?;
        }
        if free("llm.context_tokens") {
            llm.context_tokens = settings.context_tokens.filter(|tokens| *tokens > 0);
        }
        let prompt = short(&settings.system_prompt, "the system prompt", SETTING_PROMPT_BYTES_MAX)?;
        if let Some(prompt) = prompt.filter(|_| free("system_prompt")) {
            config.system_prompt = prompt;
        }
        if let Some(names) = settings.builtins.as_ref().filter(|_| free("harness.builtins")) {
            config.harness.builtins = Builtin::named(names)?;
        }
        Ok(config)
    }
}

fn short(text: &Option<String>, what: &str, bytes_max: usize) -> Result<Option<String>, String> {
    match text {
        Some(text) if text.len() > bytes_max => {
            Err(format!("{what} is longer than the limit of {bytes_max} bytes"))
        }
        text => Ok(text.clone()),
    }
}

impl Secret {
    pub fn new(text: String) -> Self {
        Self(text)
    }
}
