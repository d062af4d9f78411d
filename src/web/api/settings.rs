//! The owner's settings, and the test of a model.

use hyper::StatusCode;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::access::{Caller, NewSecret, Secrets, Source};
use crate::config::{Builtin, Llm, Secret, Settings};
use crate::model::Model;
use crate::net::Url;
use crate::record::sha256_hex;
use crate::turn::Setup;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};

/// Absent leaves a setting as it is, and null unsets it.
type Changed<T> = Option<Option<T>>;

fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Changed<T>, D::Error> {
    Option::deserialize(from).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Change {
    llm: ModelChange,
    /// The `llm.revision` that the caller last saw. The change is refused if that is out of date.
    revision: Option<String>,
    #[serde(deserialize_with = "given")]
    system_prompt: Changed<String>,
    #[serde(deserialize_with = "given")]
    builtins: Changed<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ModelChange {
    #[serde(deserialize_with = "given")]
    provider: Changed<String>,
    #[serde(deserialize_with = "given")]
    model: Changed<String>,
    #[serde(deserialize_with = "given")]
    base_url: Changed<String>,
    #[serde(deserialize_with = "given")]
    context_tokens: Changed<u64>,
    #[serde(deserialize_with = "given")]
    key: Changed<String>,
}

fn filled(text: &Option<String>) -> Option<String> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

impl Change {
    fn apply(&self, settings: &mut Settings) {
        for (setting, changed) in [
            (&mut settings.provider, &self.llm.provider),
            (&mut settings.model, &self.llm.model),
            (&mut settings.base_url, &self.llm.base_url),
            (&mut settings.system_prompt, &self.system_prompt),
        ] {
            *setting = changed.as_ref().map_or(setting.take(), filled);
        }
        settings.context_tokens = self.llm.context_tokens.unwrap_or(settings.context_tokens);
        settings.builtins = self.builtins.clone().unwrap_or(settings.builtins.take());
    }

    /// The keys that it names, and for each whether it gives the value already in use.
    fn keys(&self, setup: &Setup) -> impl Iterator<Item = (&'static str, bool)> {
        let (llm, config) = (&self.llm, &setup.config);
        let is = |changed: &Changed<String>, now: Option<&str>| {
            changed.as_ref().map(|text| filled(text).as_deref() == now.map(str::trim))
        };
        let builtins = self.builtins.as_ref().map(|names| {
            Builtin::named(names.as_deref().unwrap_or_default()).as_ref()
                == Ok(&config.harness.builtins)
        });
        let window = llm.context_tokens.map(|tokens| tokens == config.llm.context_tokens);
        let keys = [
            ("llm.provider", is(&llm.provider, Some(config.llm.provider.name()))),
            ("llm.model", is(&llm.model, config.llm.model.as_deref())),
            ("llm.base_url", is(&llm.base_url, Some(&config.llm.base_url))),
            ("llm.context_tokens", window),
            ("llm.key", llm.key.as_ref().map(|_| false)),
            ("system_prompt", is(&self.system_prompt, Some(&config.system_prompt))),
            ("harness.builtins", builtins),
        ];
        keys.into_iter().filter_map(|(key, same)| Some((key, same?)))
    }

    fn settings(&self, setup: &Setup) -> Settings {
        let mut settings = setup.settings.clone();
        self.apply(&mut settings);
        settings
    }
}

fn locked(setup: &Setup) -> Vec<&'static str> {
    let inherited =
        setup.file.with_settings(&setup.settings).is_ok_and(|c| c.llm.api_key.is_some());
    [setup.file.locked_settings(), Vec::from_iter(inherited.then_some("llm.key"))].concat()
}

/// Changes whenever a field of the model's form does.
fn revision(llm: &Llm) -> String {
    let (model, window) = (llm.model.as_deref(), llm.context_tokens.unwrap_or(0).to_string());
    sha256_hex(&[llm.provider.name(), &llm.base_url, model.unwrap_or(""), &window])[..16].to_owned()
}

/// Whether a key that was entered for one may be sent to the other. The path does not matter.
fn is_same_server(one: &Llm, other: &Llm) -> bool {
    let origin = |llm: &Llm| Some(Url::parse(&llm.base_url).ok()?.origin());
    one.provider == other.provider && origin(one) == origin(other)
}

/// What the console's form calls a setting.
fn label(key: &str) -> &str {
    match key {
        "llm.provider" => "the provider",
        "llm.model" => "the model",
        "llm.base_url" => "the address",
        "llm.context_tokens" => "the context window",
        "llm.key" => "the API key",
        "system_prompt" => "the system prompt",
        _ => "the list of built-in tools",
    }
}

pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let setup = ctx.app.config.fresh().await;
    let (config, llm) = (&setup.config, &setup.config.llm);
    Ok(json(&json!({
        "llm": {
            "provider": llm.provider.name(),
            "model": llm.model,
            "base_url": llm.base_url,
            "context_tokens": llm.context_tokens,
            "has_key": llm.api_key.is_some(),
            "revision": revision(llm),
        },
        "system_prompt": config.system_prompt,
        "builtins": config.harness.builtins.iter().map(|tool| tool.name()).collect::<Vec<_>>(),
        "available_builtins": Builtin::names().collect::<Vec<_>>(),
        "locked": locked(&setup),
    })))
}

pub async fn change(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let change: Change = ctx.json_body().await?;
    let app = &ctx.app;
    // The key and the settings are stored apart, so two changes must not interleave.
    let alone = app.config.changing.lock().await;
    let setup = app.config.fresh().await;
    if change.revision.as_ref().is_some_and(|seen| *seen != revision(&setup.config.llm)) {
        let cause =
            "someone has changed the model since this page was loaded; reload it to see how";
        return Err(Failure::new(StatusCode::CONFLICT, cause));
    }
    let keys: Vec<_> = change.keys(&setup).filter(|(_, same)| !same).map(|(key, _)| key).collect();
    if let Some(key) = locked(&setup).into_iter().find(|key| keys.contains(key)) {
        let cause =
            format!("{} is set by the configuration file, a flag or the environment", label(key));
        return Err(Failure::new(StatusCode::CONFLICT, cause));
    }
    let llm = setup.file.with_settings(&change.settings(&setup)).map_err(Failure::bad_request)?.llm;
    let key = change.llm.key.as_ref().map(filled);
    if let Some(Some(key)) = &key {
        check_key(key)?;
    }
    // A key belongs to the server that it was entered for, and must not reach the next one.
    let (name, old) = (llm.provider.key_variable(), &setup.config.llm);
    let was_chosen = old.model.is_some() || setup.settings.base_url.is_some();
    if was_chosen && !is_same_server(old, &llm) {
        app.secrets.remove(old.provider.key_variable()).await?;
    }
    if key == Some(None) {
        app.secrets.remove(name).await?;
    }
    app.config
        .change_settings(|settings| change.apply(settings))
        .await?
        .map_err(Failure::bad_request)?;
    if let Some(Some(value)) = &key {
        let new =
            NewSecret { value, source: Source::Api, proxy_only: None, agent_readable: Some(false) };
        app.secrets.put(name, new).await?;
    }
    if !keys.is_empty() {
        ctx.audit(&caller, "settings", &keys.join(", ")).await;
    }
    drop(alone);
    get(ctx, caller).await
}

fn check_key(key: &str) -> Result<(), Failure> {
    Secrets::check_value(key)?;
    match key.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(()),
        false => Err(Failure::bad_request("the API key holds a space, a line break or an accent")),
    }
}

/// Tries the model as these changes would leave it, and stores nothing.
pub async fn test(mut ctx: RequestContext, _: Caller) -> Outcome {
    let change = Change { llm: ctx.json_body().await?, ..Change::default() };
    let setup = ctx.app.config.fresh().await;
    let config = setup.file.with_settings(&change.settings(&setup));
    let (mut llm, now) = (config.map_err(Failure::bad_request)?.llm, &setup.config.llm);
    let typed = change.llm.key.as_ref().and_then(filled).map(Secret::new);
    llm.api_key =
        typed.or(now.api_key.clone().filter(|_| is_same_server(now, &llm))).or(llm.api_key);
    llm.model.get_or_insert_default();
    let model = Model::new(&llm, setup.state_dir.clone())
        .map_err(|cause| Failure::bad_request(cause.to_string()))?;
    Ok(json(&Box::pin(model.expect("it has a name").try_out()).await))
}
