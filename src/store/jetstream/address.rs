//! From the configuration and a NATS context file to servers, credentials and TLS settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io};

use async_nats::{AuthError, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::config::Nats;
use crate::limits::file::read_named;

/// The fields of the NATS command line's context file. It saves unset ones as empty text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    url: String,
    token: String,
    user: String,
    password: String,
    creds: String,
    nkey: String,
    cert: String,
    key: String,
    ca: String,
    tls_first: bool,
    inbox_prefix: String,
    jetstream_domain: String,
    jetstream_api_prefix: String,
    nsc: String,
    user_jwt: String,
    socks_proxy: String,
}

pub struct Address {
    pub(super) servers: Vec<ServerAddr>,
    pub(super) options: ConnectOptions,
    /// What the subjects of JetStream's API start with.
    pub(super) api: String,
}

impl Address {
    /// Reads the files that `nats` names, and contacts nothing. Blocks.
    pub fn of(nats: &Nats) -> io::Result<Self> {
        let context = nats.context.as_deref().map(read_context).transpose()?.unwrap_or_default();
        let folder = nats.context.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let servers = servers(nats.url.as_ref().map_or(&context.url, |url| url.expose()))?;
        let options = secure(log_in(&context, folder, &servers)?, &context, folder)?;
        let api = match (given(&context.jetstream_api_prefix), given(&context.jetstream_domain)) {
            (Some(prefix), _) => prefix.trim_end_matches('.').to_owned(),
            (None, Some(domain)) => format!("$JS.{domain}.API"),
            (None, None) => "$JS.API".to_owned(),
        };
        let options = options.custom_inbox_prefix(given(&context.inbox_prefix).unwrap_or("_INBOX"));
        Ok(Self { servers, options, api })
    }

    /// The context file, and the keys that it names. Blocks.
    pub fn private_files(nats: &Nats) -> Vec<PathBuf> {
        let Some(path) = &nats.context else { return Vec::new() };
        let Context { creds, nkey, key, .. } = read_context(path).unwrap_or_default();
        let keys = [creds, nkey, key].into_iter().filter_map(|name| file(path.parent()?, &name));
        keys.chain([path.clone()]).collect()
    }

    /// The servers, without credentials.
    pub fn shown(&self) -> String {
        let names =
            self.servers.iter().map(|server| format!("{}:{}", server.host(), server.port()));
        names.collect::<Vec<_>>().join(", ")
    }
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn read(what: &str, path: &Path) -> io::Result<String> {
    read_named(path).map_err(|cause| {
        io::Error::other(format!("the NATS {what} {} cannot be read: {cause}", path.display()))
    })
}

fn read_context(path: &Path) -> io::Result<Context> {
    let fault = |cause| io::Error::other(format!("the NATS context {} {cause}", path.display()));
    let context: Context = serde_json::from_str(&read("context", path)?)
        .map_err(|cause| fault(format!("is not valid: {cause}")))?;
    let lacking = [
        ("nsc", &context.nsc),
        ("user_jwt", &context.user_jwt),
        ("socks_proxy", &context.socks_proxy),
    ];
    match lacking.iter().find(|(_, value)| !value.is_empty()) {
        Some((name, _)) => Err(fault(format!("sets `{name}`, which bothy does not support"))),
        None => Ok(context),
    }
}

pub(super) fn servers(urls: &str) -> io::Result<Vec<ServerAddr>> {
    let parse = |(index, url): (usize, &str)| {
        let url = url.trim();
        // For a scheme such as `https`, the URL parser needs Unicode tables that this build leaves out.
        let scheme = url.split_once("://").map_or("nats", |(scheme, _)| scheme);
        let is_nats = ["nats", "tls"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        let server = is_nats.then(|| url.parse::<ServerAddr>().ok()).flatten();
        // The text is not repeated, as it may hold a password.
        server.filter(|server| !server.host().is_empty()).ok_or_else(|| {
            io::Error::other(format!(
                "NATS server {} in `url` should look like nats://host:4222 or tls://host:4222",
                index + 1
            ))
        })
    };
    urls.split(',').enumerate().map(parse).collect()
}

/// A file that the context names.
fn file(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(match given(name)?.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(name),
    })
}

fn log_in(context: &Context, folder: &Path, servers: &[ServerAddr]) -> io::Result<ConnectOptions> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let in_url = servers.iter().find_map(|server| Some((server.username()?, server.password())));
    let mut options = ConnectOptions::new();
    options = match (in_url, given(&context.user), given(&context.password)) {
        (Some((user, Some(password))), ..) => {
            options.user_and_password(decoded(user), decoded(password))
        }
        (Some((token, None)), ..) => options.token(decoded(token)),
        (None, Some(user), Some(password)) => {
            options.user_and_password(user.into(), password.into())
        }
        (None, user, _) => match given(&context.token).or(user) {
            Some(token) => options.token(token.into()),
            None => options,
        },
    };
    if let Some(path) = file(folder, &context.creds) {
        // The library's own reader would link a regex engine, larger than all the rest of this.
        let text = read("credentials file", &path)?;
        let jwt = line_of(&text, "eyJ", "user JWT", &path)?.to_owned();
        let (_, key) = seed(&text, &path)?;
        let key = Arc::new(key);
        options = options
            .jwt(jwt, move |nonce| std::future::ready(key.sign(&nonce).map_err(AuthError::new)));
    } else if let Some(path) = file(folder, &context.nkey) {
        options = options.nkey(seed(&read("nkey file", &path)?, &path)?.0.to_owned());
    }
    Ok(options)
}

fn line_of<'a>(text: &'a str, start: &str, what: &str, path: &Path) -> io::Result<&'a str> {
    let line = text.lines().map(str::trim).find(|line| line.starts_with(start));
    line.ok_or_else(|| io::Error::other(format!("{} holds no {what}", path.display())))
}

pub(super) fn seed<'a>(text: &'a str, path: &Path) -> io::Result<(&'a str, nkeys::KeyPair)> {
    let seed = line_of(text, "SU", "user seed", path)?;
    let key = nkeys::KeyPair::from_seed(seed).map_err(|cause| {
        io::Error::other(format!("the seed in {} is not valid: {cause}", path.display()))
    })?;
    Ok((seed, key))
}

fn secure(
    mut options: ConnectOptions,
    context: &Context,
    folder: &Path,
) -> io::Result<ConnectOptions> {
    let [ca, cert, key] = [&context.ca, &context.cert, &context.key].map(|name| file(folder, name));
    for path in [&ca, &cert, &key].into_iter().flatten() {
        read("TLS file", path)?;
    }
    if let Some(ca) = ca {
        options = options.add_root_certificates(ca).require_tls(true);
    }
    options = match (cert, key) {
        (Some(cert), Some(key)) => options.add_client_certificate(cert, key).require_tls(true),
        (None, None) => options,
        _ => return Err(io::Error::other("the NATS context needs both `cert` and `key`, or none")),
    };
    Ok(if context.tls_first { options.tls_first() } else { options })
}
