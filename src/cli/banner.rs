//! What `serve` says once it accepts connections.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use crate::limits::TURNS_MAX;
use crate::turn::Setup;
use crate::web::routes_under;

pub struct Banner<'a> {
    pub setup: &'a Setup,
    pub state_dir: &'a Path,
    pub sessions: &'a str,
    pub listen: SocketAddr,
    pub http_listen: Option<SocketAddr>,
    pub fingerprint: String,
    pub setup_code: Option<String>,
}

impl Banner<'_> {
    pub fn show(&self) {
        let config = &self.setup.config;
        let (web, routes) = (&config.web, routes_under(&config.web.base_path));
        let model = config.llm.model.as_ref().map(|model| {
            format!("{model} ({}, {})", config.llm.provider.name(), config.llm.base_url)
        });
        let origins = ["the box's own".to_owned()]
            .iter()
            .chain(&web.origins)
            .cloned()
            .collect::<Vec<_>>()
            .join(", ");
        let text = [
            format!("Serving {}/{}\n\n", config.identity, env!("CARGO_PKG_VERSION")),
            line("Model", model.as_deref().unwrap_or("none; tools run directly, as /NAME")),
            line("Tools", &self.setup.toolbox.definitions().len().to_string()),
            line("Sessions", self.sessions),
            line("Root", &self.state_dir.join("ca/root.crt").display().to_string()),
            line("Root SHA-256", &self.fingerprint),
            "\nAnswering in a browser\n\n".to_owned(),
            line("Listen", &format!("https://{}", self.listen)),
            self.http_listen
                .map(|address| line("Trust Page", &format!("http://{address}")))
                .unwrap_or_default(),
            line("Base Path", &web.base_path),
            line("Origins", &origins),
            line("Routes", &routes.join(&format!("\n{:LABEL_WIDTH$}  ", ""))),
            line("Workers", &TURNS_MAX.to_string()),
            self.setup_code.as_deref().map(|code| self.invitation(code)).unwrap_or_default(),
            "\n".to_owned(),
        ];
        // One write, so that whoever waits for the address has the rest too.
        let _ = io::stderr().write_all(text.concat().as_bytes());
        tracing::info!(
            channel = "web",
            identity = config.identity,
            listen = %self.listen,
            base_path = web.base_path,
            origins = web.origins.join(","),
            routes = routes.len(),
            workers = TURNS_MAX,
            "Answering in a browser"
        );
    }

    fn invitation(&self, code: &str) -> String {
        let place = match self.listen.ip().is_unspecified() {
            true => {
                let system = rustix::system::uname();
                let host = system.nodename().to_string_lossy();
                format!(
                    "{}.local:{}",
                    host.split('.').next().unwrap_or_default(),
                    self.listen.port()
                )
            }
            false => self.listen.to_string(),
        };
        // In the fragment, which a browser sends to no server.
        let link = format!("https://{place}/#setup={code}");
        format!("\nThe box has no owner yet\n\n{}{}", line("Setup code", code), line("Open", &link))
    }
}

const LABEL_WIDTH: usize = 14;

fn line(label: &str, value: &str) -> String {
    format!("{label:>LABEL_WIDTH$}: {value}\n")
}
