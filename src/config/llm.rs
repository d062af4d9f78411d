//! `llm`: the model and its budgets.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::syntax::fault::Fault;
use super::syntax::field::{Field, choose};
use super::syntax::url;
use super::{Overrides, Proxy, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    /// OpenAI, or any server that speaks one of its APIs.
    OpenAi,
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
        }
    }

    pub fn key_variable(self) -> &'static str {
        self.environment().1
    }

    /// The variables for the address and the key, and the address used without either.
    fn environment(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Anthropic => {
                ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "https://api.anthropic.com")
            }
            Self::OpenAi => ("OPENAI_BASE_URL", "OPENAI_API_KEY", "https://api.openai.com"),
        }
    }
}

impl FromStr for Provider {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        choose(text, &[Self::Anthropic, Self::OpenAi].map(|provider| (provider.name(), provider)))
    }
}

/// The format of requests and replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Anthropic's.
    Messages,
    /// OpenAI's Chat Completions.
    Chat,
    Responses,
    Ollama,
}

const APIS: [(&str, Api); 3] =
    [("chat", Api::Chat), ("responses", Api::Responses), ("ollama", Api::Ollama)];

#[derive(Clone, Debug)]
pub struct Llm {
    pub provider: Provider,
    /// For the provider `openai`. None: the one that suits the server.
    pub api: Option<Api>,
    /// None: the box runs without a model.
    pub model: Option<String>,
    /// From the flag, the file, the provider's variable or its public address, in that order.
    pub base_url: String,
    pub api_key: Option<Secret>,
    /// Plain HTTP beyond loopback and private addresses.
    pub allow_http: bool,
    pub ca_file: Option<PathBuf>,
    pub proxy: Proxy,
    /// None: ask the server.
    pub context_tokens: Option<u64>,
    /// `thinking.enabled`. None: no parameter is sent.
    pub thinking: Option<bool>,
    pub reasoning_effort: Option<String>,
    pub no_prompt_cache: bool,
    pub budget: Budget,
}

#[derive(Clone, Debug)]
pub struct Budget {
    /// Over a whole thread. None: unlimited.
    pub max_tokens: Option<u64>,
    /// Model calls for one prompt.
    pub max_iterations: u32,
    /// None here and below: what suits the server.
    pub max_output_tokens: Option<u32>,
    pub call_timeout: Option<Duration>,
}

pub(super) fn read(llm: Field, overrides: &Overrides, proxy: &Proxy) -> Result<Llm, Fault> {
    let llm = llm.with_keys(
        "provider api model base_url allow_http ca_file context_tokens thinking reasoning_effort \
         no_prompt_cache no_tool_search budget",
    )?;
    let provider = llm.get("provider").parsed(str::parse)?;
    let api = llm.get("api").choice(&APIS)?;
    if api.is_some() && provider == Some(Provider::Anthropic) {
        return Err(llm.get("api").fault("is for the provider `openai`"));
    }
    let implied = if api.is_some() { Provider::OpenAi } else { Provider::Anthropic };
    let provider = overrides.provider.or(provider).unwrap_or(implied);
    let allow_http = llm.get("allow_http").flag()?.unwrap_or(false);
    let thinking = llm.get("thinking").with_keys("enabled")?;
    let thinking = thinking.get("enabled").flag()?.or(thinking.is_set().then_some(false));
    let model = overrides.model.clone().or(llm.get("model").text()?);
    Ok(Llm {
        provider,
        api,
        model: model.filter(|model| !model.is_empty()),
        base_url: base_url(&llm.get("base_url"), provider, allow_http, overrides)?,
        api_key: inherited_key(provider, llm.reading.variable),
        allow_http,
        ca_file: llm.get("ca_file").existing_file()?,
        proxy: proxy.clone(),
        context_tokens: llm.get("context_tokens").count()?,
        thinking,
        reasoning_effort: llm.get("reasoning_effort").text()?,
        no_prompt_cache: llm.get("no_prompt_cache").flag()?.unwrap_or(false),
        budget: budget(llm.get("budget"))?,
    })
}

fn base_url(
    field: &Field,
    provider: Provider,
    allow_http: bool,
    overrides: &Overrides,
) -> Result<String, Fault> {
    match (&overrides.base_url, field.parsed(|text| checked_base(text, allow_http))?) {
        (Some(flag), _) => checked_base(flag, allow_http)
            .map_err(|cause| Fault::anywhere(format!("--base-url {cause}"))),
        (None, Some(base)) => Ok(base),
        (None, None) => {
            inherited_base(provider, allow_http, field.reading.variable).map_err(Fault::anywhere)
        }
    }
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn inherited_key(provider: Provider, variable: Variables) -> Option<Secret> {
    let key = variable(provider.key_variable())?.trim().to_owned();
    (!key.is_empty()).then_some(Secret(key))
}

pub(super) fn inherited_base(
    provider: Provider,
    allow_http: bool,
    variable: Variables,
) -> Result<String, String> {
    let (name, _, public) = provider.environment();
    match variable(name).filter(|text| !text.is_empty()) {
        Some(text) => checked_base(&text, allow_http).map_err(|cause| format!("{name} {cause}")),
        None => Ok(public.to_owned()),
    }
}

pub(super) fn checked_base(text: &str, allow_http: bool) -> Result<String, String> {
    // Azure's version is the only query that is taken, since any other may hold a secret.
    let is_version = |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let versioned = text.trim().split_once("?api-version=").filter(|(_, it)| is_version(it));
    let base = match versioned {
        Some((address, version)) => format!("{}?api-version={version}", url::base(address)?),
        None => url::base(text)?,
    };
    match base {
        _ if !allow_http && is_plain_and_public(text) => {
            Err("is plain HTTP to a public address; use https, or set `llm.allow_http` in the configuration file".to_owned())
        }
        base => Ok(base),
    }
}

/// Only a literal address can be judged here. A name is judged by the client, once it is resolved.
fn is_plain_and_public(text: &str) -> bool {
    let Ok(uri) = url::parse(text) else { return false };
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    uri.scheme_str() == Some("http") && host.parse().is_ok_and(|address| !is_private(address))
}

/// Whether plain HTTP may go there without `allow_http`.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // 100.64.0.0/10, which overlay networks use.
            let shared = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_loopback()
                || v4.is_unspecified()
                || v4.is_private()
                || v4.is_link_local()
                || shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

fn budget(budget: Field) -> Result<Budget, Fault> {
    let budget = budget.with_keys("max_tokens max_iterations max_output_tokens call_timeout")?;
    Ok(Budget {
        max_tokens: budget.get("max_tokens").count()?,
        max_iterations: budget.get("max_iterations").count()?.unwrap_or(50),
        max_output_tokens: budget.get("max_output_tokens").count()?,
        call_timeout: budget.get("call_timeout").positive_duration()?,
    })
}
