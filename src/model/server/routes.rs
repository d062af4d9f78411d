//! From the address that the owner gave to the path of each API.

use crate::config::{Api, Provider};

const CHAT: &str = "/chat/completions";
const RESPONSES: &str = "/responses";
const MESSAGES: &str = "/messages";

pub struct Routes {
    /// What an API's route is added to. It includes any version.
    root: String,
    /// Empty, or Azure's `?api-version=…`.
    query: String,
    /// The API that the address itself names.
    pub api: Option<Api>,
}

impl Routes {
    /// Anthropic's bases stop before `/v1` and OpenAI's include their version, but people give
    /// either, or the whole route.
    pub fn new(provider: Provider, is_azure: bool, path: &str, query: Option<&str>) -> Self {
        let path = path.trim_end_matches('/');
        let routes: &[_] = match provider {
            Provider::Anthropic => &[(MESSAGES, Api::Messages)],
            Provider::OpenAi => &[(CHAT, Api::Chat), (RESPONSES, Api::Responses)],
        };
        let whole = routes.iter().find_map(|(route, api)| Some((path.strip_suffix(route)?, *api)));
        let is_dated = query.is_some_and(|query| query.starts_with("api-version=2"));
        let root = match (whole, provider, path) {
            (Some((root, _)), ..) => root.to_owned(),
            (_, Provider::OpenAi, "" | "/openai") if is_azure && is_dated => "/openai".to_owned(),
            (_, Provider::OpenAi, "" | "/openai") if is_azure => "/openai/v1".to_owned(),
            (_, Provider::OpenAi, path) if !path.is_empty() => path.to_owned(),
            _ => format!("{}/v1", path.strip_suffix("/v1").unwrap_or(path)),
        };
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let mut routes = Self { root, query, api: whole.map(|(_, api)| api) };
        routes.api = routes.api.or(routes.above_deployment().map(|_| Api::Chat));
        routes
    }

    /// Azure's older addresses name a deployment, and have only Chat Completions below it.
    fn above_deployment(&self) -> Option<&str> {
        self.root.split_once("/openai/deployments/").map(|(above, _)| above)
    }

    pub fn call(&self, api: Api) -> String {
        let Self { root, query, .. } = self;
        match (api, self.above_deployment()) {
            (Api::Messages, _) => format!("{root}{MESSAGES}{query}"),
            (Api::Chat, _) => format!("{root}{CHAT}{query}"),
            (Api::Responses, None) => format!("{root}{RESPONSES}{query}"),
            (Api::Responses, Some(above)) => format!("{above}/openai/v1{RESPONSES}"),
            (Api::Ollama, _) => self.beside_version("/api/chat"),
        }
    }

    pub fn models(&self, provider: Provider) -> String {
        let Self { root, query, .. } = self;
        match (provider, self.above_deployment()) {
            (Provider::Anthropic, _) => format!("{root}/models?limit=1000"),
            (_, Some(above)) => format!("{above}/openai/models{query}"),
            (_, None) => format!("{root}/models{query}"),
        }
    }

    /// One of the server's own routes, which lie outside `/v1`.
    pub fn beside_version(&self, route: &str) -> String {
        format!("{}{route}", self.root.strip_suffix("/v1").unwrap_or(&self.root))
    }
}
