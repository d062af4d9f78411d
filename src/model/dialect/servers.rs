//! The hosted services that speak OpenAI's formats, by address. A row saves a service's first
//! refusals; behind another address the same is learned from them.

use super::Dialect;
use crate::config::Api;
use crate::limits::model::OUTPUT_TOKENS_LARGE;

struct Server {
    is_at: fn(host: &str, address: &str) -> bool,
    adjust: fn(&mut Dialect),
}

const SERVERS: [Server; 6] = [
    Server { is_at: |host, _| is_under(host, "api.openai.com"), adjust: openai },
    Server {
        is_at: is_azure,
        adjust: |dialect| {
            openai(dialect);
            // It lists base models, and is called with the name of a deployment.
            dialect.lists_every_model = false;
        },
    },
    Server {
        is_at: |host, _| is_under(host, "mistral.ai"),
        adjust: |dialect| {
            (dialect.reply_after_results, dialect.short_call_ids) = (true, true);
            dialect.reasoning_name = None;
        },
    },
    Server {
        is_at: |host, _| is_under(host, "api.deepseek.com"),
        adjust: |dialect| {
            (dialect.reasoning_in_every_reply, dialect.output_tokens) = (true, OUTPUT_TOKENS_LARGE);
        },
    },
    Server {
        is_at: |host, _| is_under(host, "generativelanguage.googleapis.com"),
        adjust: |dialect| {
            (dialect.signed_calls, dialect.output_tokens) = (true, OUTPUT_TOKENS_LARGE);
            dialect.reasoning_name = None;
        },
    },
    Server {
        is_at: |host, _| is_under(host, "api.groq.com"),
        adjust: |dialect| dialect.reasoning_name = Some("reasoning"),
    },
];

fn openai(dialect: &mut Dialect) {
    (dialect.api, dialect.output_tokens) = (Api::Responses, OUTPUT_TOKENS_LARGE);
    (dialect.limit_name, dialect.reasoning_name) = ("max_completion_tokens", None);
}

pub fn adjust(dialect: &mut Dialect, host: &str, address: &str) {
    if let Some(server) = SERVERS.iter().find(|server| (server.is_at)(host, address)) {
        dialect.may_be_ollama = false;
        (server.adjust)(dialect);
    }
}

pub fn is_azure(host: &str, address: &str) -> bool {
    let domains = ["openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"];
    address.contains("?api-version=") || domains.iter().any(|domain| is_under(host, domain))
}

fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
