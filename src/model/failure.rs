//! What went wrong with one attempt, read from however the server says it.

use std::io;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::net::{NetError, Response};
use crate::record::FailureCode;

pub const TIMEOUT_SETTING: &str = "llm.budget.call_timeout in the configuration file";

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "context length",
    "context window",
    "context size",
    "context limit",
    "context overflow",
    "maximum prompt length",
    "maximum model length",
    "maximum allowed input length",
    "max model len",
    "too many input tokens",
    "input token count",
    "input tokens exceed",
    "prompt token count",
    "model token limit",
    "reduce the length of the messages",
    "`inputs` tokens",
    "request too large",
    "token limit exceeded",
];
const OUT_OF_CREDIT: &[&str] =
    &["insufficient quota", "enforced spend limit reached", "credit balance is too low"];
const BUSY: &[&str] = &["overloaded", "rate limit", "unavailable"];
const REFUSED: &[&str] =
    &["authentication error", "permission error", "invalid api key", "model not found"];

#[derive(Debug, Default)]
pub struct Failure {
    pub message: String,
    pub code: Option<FailureCode>,
    /// The HTTP status, or the one that an error inside a stream stands for.
    pub status: Option<u16>,
    /// Whether the same request may work a moment later.
    pub transient: bool,
    pub retry_after: Option<Duration>,
    /// The server's message and codes in lower case, with spaces for underscores.
    words: String,
}

impl Failure {
    pub fn permanent(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::permanent(message) }
    }

    pub fn silence(waited: Duration) -> Self {
        Self::permanent(format!(
            "the model timed out: it sent nothing for {waited:?} ({TIMEOUT_SETTING})"
        ))
    }

    pub fn other_format() -> Self {
        Self::permanent("the server streams in another format; check the provider")
    }

    /// An answer other than 2xx.
    pub fn refusal(response: &Response, body: &str) -> Self {
        let status = response.status.as_u16();
        let lead = match status {
            300..400 => format!("the model server redirects ({status}); check the address"),
            404 => "the model server answered 404; check the model and the address".to_owned(),
            _ => format!("the model server answered {status}"),
        };
        let mut failure = Self::classify(&lead, Some(status), body);
        if let Some(asked) = response.header("x-should-retry").and_then(|text| text.parse().ok()) {
            failure.transient = asked;
        }
        failure.retry_after = retry_after(response);
        failure
    }

    /// An error that came inside a 200.
    pub fn in_stream(body: &str) -> Self {
        Self::classify("the model server reported an error", None, body)
    }

    fn classify(lead: &str, status: Option<u16>, body: &str) -> Self {
        let page = describe_page(body);
        let body = page.as_deref().unwrap_or(body);
        let mut said = Said::default();
        said.gather("message", &serde_json::from_str(body).unwrap_or_else(|_| body.into()));
        let quote = if said.sentences.is_empty() { body } else { &said.sentences };
        let quote = quote.split(|c: char| c.is_whitespace() || c.is_control());
        let quote = quote.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let mut failure = Self {
            words: format!("{quote}{}", said.labels).to_lowercase().replace('_', " "),
            message: if quote.is_empty() { lead.to_owned() } else { format!("{lead}: {quote}") },
            status: status.or(said.status),
            ..Self::default()
        };
        (failure.code, failure.transient) = failure.verdict();
        failure
    }

    fn verdict(&self) -> (Option<FailureCode>, bool) {
        use FailureCode::{ContextExceeded, ProviderBusy, ProviderRefused};
        match self.status {
            _ if self.mentions(OUT_OF_CREDIT) => (Some(ProviderRefused), false),
            _ if self.exceeded_token_rate().is_some() => (Some(ContextExceeded), false),
            Some(429) => (Some(ProviderBusy), true),
            Some(413) => (Some(ContextExceeded), false),
            _ if self.mentions(OVERFLOW) => (Some(ContextExceeded), false),
            Some(401..=404) => (Some(ProviderRefused), false),
            Some(503 | 529) => (Some(ProviderBusy), true),
            None | Some(500..) if self.mentions(BUSY) => (Some(ProviderBusy), true),
            _ if self.mentions(REFUSED) => (Some(ProviderRefused), false),
            Some(status) => (None, matches!(status, 408 | 409 | 500..)),
            None => (None, !self.mentions(&["invalid request"])),
        }
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    /// The tokens that the account may use in a minute, if this one request asks for more. No
    /// wait cures that.
    pub fn exceeded_token_rate(&self) -> Option<u64> {
        let allowed = self.number_after("(tpm): limit ")?;
        (self.number_after(", requested ")? > allowed).then_some(allowed)
    }

    pub fn number_after(&self, phrase: &str) -> Option<u64> {
        self.words.split_once(phrase)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

impl From<NetError> for Failure {
    fn from(error: NetError) -> Self {
        let setting = match error {
            NetError::PlainHttp { .. } => {
                "; use https, or set llm.allow_http in the configuration file"
            }
            _ => "",
        };
        let message = format!("the model call failed: {error}{setting}");
        Self { transient: error.is_transient(), ..Self::permanent(message) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::permanent(format!("the model call failed on this box's disk: {error}"))
    }
}

/// A proxy's or a portal's error page, as its title alone.
fn describe_page(body: &str) -> Option<String> {
    if !body.trim_start_matches('\u{feff}').trim_start().starts_with('<') {
        return None;
    }
    let start = body.to_ascii_lowercase().find("<title");
    let title = start.and_then(|start| body[start..].split_once('>')?.1.split('<').next());
    Some(match title.map(str::trim).filter(|title| !title.is_empty()) {
        Some(title) => format!("a web page with the title \"{title}\""),
        None => "a web page".to_owned(),
    })
}

/// Only known fields are read, as some servers echo the request, whose words must decide nothing.
#[derive(Default)]
struct Said {
    sentences: String,
    labels: String,
    status: Option<u16>,
}

impl Said {
    fn gather(&mut self, key: &str, value: &Value) {
        match (key, value) {
            ("input" | "body" | "request", _) => {}
            (_, Value::Array(items)) => items.iter().for_each(|item| self.gather(key, item)),
            (_, Value::Object(fields)) => fields.iter().for_each(|(key, v)| self.gather(key, v)),
            ("error" | "message" | "detail" | "msg" | "raw", Value::String(text)) => {
                self.sentences += &format!(" {text}");
            }
            ("code" | "status" | "type" | "error_code" | "param" | "loc", label) => {
                let label = label.as_str().map_or_else(|| label.to_string(), str::to_owned);
                self.status = self.status.or(label.parse().ok().filter(|n| (400..600).contains(n)));
                self.labels += &format!(" {label}");
            }
            _ => {}
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(response.header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        // The server's own clock is preferred, as this box's may be far off.
        let date = |name| httpdate::parse_http_date(response.header(name)?).ok();
        date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok()
    })
}
