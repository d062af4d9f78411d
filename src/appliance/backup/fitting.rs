//! Making a backup's YAML work on this box, which may lack a file, an address or a variable.

use std::net::TcpListener;
use std::path::Path;

use crate::config::{Config, ConfigError, Overrides, without_part_at};

pub struct Fitted {
    /// `None` if leaving out optional parts is not enough.
    pub text: Option<String>,
    pub warnings: Vec<String>,
}

/// Makes a comment of each optional part that would keep a server with this file from starting.
pub fn fit(bytes: &[u8], path: &Path) -> Fitted {
    let unusable = |cause: &str| Fitted {
        text: None,
        warnings: vec![format!(
            "The backup's YAML does not work on this box, so its commands are not in use. It is \
             kept as agent.rejected.yaml: {cause}"
        )],
    };
    let Ok(mut text) = String::from_utf8(bytes.to_owned()) else {
        return unusable("it is not UTF-8 text");
    };
    let mut warnings = Vec::new();
    while let Some(fault) = first_fault(&text, path) {
        let cause = ConfigError { file: None, ..fault };
        let Some(rest) = cause.line.and_then(|line| without_part_at(&text, line)) else {
            return unusable(&cause.to_string());
        };
        text = rest;
        warnings.push(format!(
            "A part of the backup's YAML does not work on this box, and is now a comment. The \
             original is kept as agent.rejected.yaml: {cause}"
        ));
    }
    Fitted { text: Some(text), warnings }
}

fn first_fault(text: &str, path: &Path) -> Option<ConfigError> {
    let variable = |name: &str| std::env::var(name).ok();
    let config = match Config::parse(text, Some(path), &Overrides::default(), &variable) {
        Ok(config) => config,
        Err(fault) => return Some(fault),
    };
    let fault = |key: &str, cause: &str| {
        let cause = format!("`{key}` {cause}");
        Some(ConfigError { file: None, line: config.line_of(key), cause })
    };
    if config.nats.is_some() {
        return fault("harness.sessions", "names JetStream, but a backup's threads are files");
    }
    if let Some(program) = config.application_path.as_ref().filter(|name| !is_installed(name)) {
        return fault("application_path", &format!("names no program: {program}"));
    }
    let addresses = [
        ("expose.agent.web.listen", Some(config.web.listen)),
        ("expose.agent.web.http_listen", config.web.http_listen),
    ];
    addresses.into_iter().find_map(|(key, address)| {
        // Not its port, which the running server may hold.
        TcpListener::bind((address?.ip(), 0)).err()?;
        fault(key, "is not an address of this box")
    })
}

fn is_installed(program: &str) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).any(|folder| folder.join(program).is_file())
}
