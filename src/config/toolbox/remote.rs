//! `mcp_clients` and `agents`: the other servers that bothy may call.

use std::path::PathBuf;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};

use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;
use crate::config::syntax::url;
use crate::config::{Filter, Proxy, Secret, is_plain_name, secret_names, tool_name};

#[derive(Clone, Debug)]
pub struct McpClient {
    pub name: String,
    /// Its tools are named `<alias>_<tool>`.
    pub alias: String,
    pub transport: McpTransport,
    /// To connect, and again to list.
    pub timeout: Duration,
    pub include: Filter,
    pub exclude: Filter,
    pub confirm: McpConfirm,
    /// The stored secrets that it gets, as variables. Only with `command`.
    pub secrets: Vec<String>,
    /// As for the model, and only with `url`.
    pub ca_file: Option<PathBuf>,
    pub proxy: Proxy,
    pub allow_http: bool,
}

#[derive(Clone, Debug)]
pub enum McpTransport {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, Secret)> },
    Http { url: Secret, headers: Vec<(String, Secret)> },
}

/// Which of a server's tools need approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum McpConfirm {
    UnlessReadOnly,
    Always,
    Never,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub bridge_url: String,
    pub description: Option<String>,
    pub secrets: Vec<String>,
    pub token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Proxy,
}

pub(in crate::config) fn read_mcp(root: &Field, proxy: &Proxy) -> Result<Vec<McpClient>, Fault> {
    let mut clients: Vec<McpClient> = Vec::new();
    for field in [root.get("mcp_clients").items()?, root.get("mcp_servers").items()?].concat() {
        let client = mcp_client(field.clone(), proxy)?;
        if clients.iter().any(|other| other.name == client.name || other.alias == client.alias) {
            return Err(field.fault("repeats the name or alias of an earlier server"));
        }
        clients.push(client);
    }
    Ok(clients)
}

fn mcp_client(field: Field, proxy: &Proxy) -> Result<McpClient, Fault> {
    let field = field
        .with_keys("name alias command args env url headers timeout include exclude confirm secrets ca_file allow_http")?;
    let confirm = field.get("confirm").choice(&[
        ("unless_read_only", McpConfirm::UnlessReadOnly),
        ("always", McpConfirm::Always),
        ("never", McpConfirm::Never),
        ("true", McpConfirm::Always),
        ("false", McpConfirm::Never),
    ])?;
    Ok(McpClient {
        name: field.get("name").required()?.to_owned(),
        alias: tool_name(&field.get(if field.get("alias").is_set() { "alias" } else { "name" }))?,
        transport: transport(&field)?,
        timeout: field.get("timeout").positive_duration()?.unwrap_or(Duration::from_secs(30)),
        include: Filter::read(field.get("include"), "tools")?,
        exclude: Filter::read(field.get("exclude"), "tools")?,
        secrets: secret_names(&field)?,
        confirm: confirm.unwrap_or(McpConfirm::UnlessReadOnly),
        ca_file: field.get("ca_file").existing_file()?,
        proxy: proxy.clone(),
        allow_http: field.get("allow_http").flag()?.unwrap_or(false),
    })
}

fn transport(field: &Field) -> Result<McpTransport, Fault> {
    let set = |key| field.get(key).is_set();
    match field.get("command").text()? {
        Some(command) if !set("url") && !set("headers") => Ok(McpTransport::Stdio {
            command: field.program(&command),
            args: field.get("args").texts()?,
            env: expanded_map(&field.get("env"))?,
        }),
        None if set("url") && !["args", "env", "secrets"].into_iter().any(set) => {
            let url = field.get("url").expanded()?;
            url::parse(&url.0).map_err(|cause| field.get("url").fault(cause))?;
            let headers = expanded_map(&field.get("headers"))?;
            for (name, value) in &headers {
                if HeaderName::try_from(name).is_err() || HeaderValue::try_from(&value.0).is_err() {
                    return Err(field.get("headers").get(name).fault("is not a valid HTTP header"));
                }
            }
            Ok(McpTransport::Http { url, headers })
        }
        _ => {
            Err(field
                .fault("needs either `command` (with args, env, secrets) or `url` (with headers)"))
        }
    }
}

fn expanded_map(field: &Field) -> Result<Vec<(String, Secret)>, Fault> {
    field.entries()?.iter().map(|(name, value)| Ok(((*name).into(), value.expanded()?))).collect()
}

pub(in crate::config) fn read_agents(agents: Field, proxy: &Proxy) -> Result<Vec<Agent>, Fault> {
    agents.entries()?.into_iter().map(|(name, field)| agent(name, field, proxy)).collect()
}

fn agent(name: &str, field: Field, proxy: &Proxy) -> Result<Agent, Fault> {
    let field = field.with_keys("bridge_url description secrets token ca_file")?;
    if !is_plain_name(name) {
        return Err(field.fault("must be named with letters, digits, `-` and `_`"));
    }
    let (address, token) = (field.get("bridge_url"), field.get("token"));
    Ok(Agent {
        name: name.to_owned(),
        bridge_url: url::base(address.required()?).map_err(|cause| address.fault(cause))?,
        description: field.get("description").text()?,
        secrets: secret_names(&field)?,
        token: token.is_set().then(|| token.expanded()).transpose()?,
        ca_file: field.get("ca_file").existing_file()?,
        proxy: proxy.clone(),
    })
}
