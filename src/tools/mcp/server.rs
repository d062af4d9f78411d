//! One configured server: kept connected, its tools kept on offer, and called.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Transport};
use super::http::Http;
use super::listing::{self, KindOf};
use super::message::{Answer, Fault};
use super::stdio::Child;
use crate::access::Redactor;
use crate::config::{Config, McpClient, McpTransport};
use crate::limits::mcp::{
    CAUSE_BYTES_MAX, CHECK_GAP, CHECK_INTERVAL, COURTESY_WAIT, NOTES_MAX, RETRY_WAIT_FIRST,
    RETRY_WAIT_MAX,
};
use crate::mutex::lock;
use crate::net::Client;
use crate::tools::catalog::{Catalog, Source};
use crate::tools::process::Environment;

const UNSURE: &str = "the call may or may not have taken effect";

pub struct ToolRequest {
    pub remote_name: String,
    /// The tool's name here, and its definition's hash when the call was planned.
    pub name: String,
    pub hash: String,
    pub arguments: Box<RawValue>,
}

struct Status {
    connection: Option<Arc<Connection>>,
    /// Why there is no connection.
    cause: String,
    remarks: Vec<String>,
    /// For the secrets that there were when it was started.
    redactor: Redactor,
}

pub struct Server {
    /// Cancelled once the first attempt to connect has ended.
    pub tried: CancellationToken,
    index: usize,
    config: McpClient,
    pub environment: Environment,
    directory: PathBuf,
    catalog: Arc<Catalog>,
    kind_of: Box<KindOf>,
    status: Mutex<Status>,
    connecting: tokio::sync::Mutex<()>,
    /// There is reason to look at the server again: it died, changed or kept a call waiting.
    doubt: Arc<Notify>,
}

impl Server {
    pub fn new(
        index: usize,
        all: &Config,
        environment: &Environment,
        catalog: Arc<Catalog>,
        kind_of: Box<KindOf>,
    ) -> Self {
        let cause = "it has not answered yet".to_owned();
        Self {
            tried: CancellationToken::new(),
            index,
            config: all.mcp_clients[index].clone(),
            environment: environment.clone(),
            directory: all.root_directory.clone().unwrap_or_else(|| ".".into()),
            catalog,
            kind_of,
            status: Mutex::new(Status {
                connection: None,
                cause,
                remarks: Vec::new(),
                redactor: Redactor::default(),
            }),
            connecting: tokio::sync::Mutex::default(),
            doubt: Arc::default(),
        }
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub fn notes(&self) -> Vec<String> {
        let status = self.status();
        let down = format!("is down and will be retried: {}", status.cause);
        let notes = status.connection.is_none().then_some(&down).into_iter().chain(&status.remarks);
        notes.map(|note| format!("The MCP server `{}` {note}", self.config.name)).collect()
    }

    pub fn outage_of(&self, tool: &str) -> Option<String> {
        tool.strip_prefix(&self.config.alias)?.strip_prefix('_').and_then(|_| self.outage())
    }

    pub fn outage(&self) -> Option<String> {
        let status = self.status();
        let down = || format!("the MCP server `{}` is down: {}", self.config.name, status.cause);
        status.connection.is_none().then(down)
    }

    pub async fn supervise(self: Arc<Self>) {
        let mut wait = RETRY_WAIT_FIRST;
        loop {
            let connection = self.connection().await;
            self.tried.cancel();
            let since = Instant::now();
            if let Ok(connection) = connection {
                self.watch(connection).await;
            }
            if since.elapsed() > RETRY_WAIT_MAX {
                wait = RETRY_WAIT_FIRST;
            }
            sleep(wait).await;
            wait = RETRY_WAIT_MAX.min(wait * 2);
        }
    }

    /// Lists the tools again whenever they are in doubt, until the connection is given up.
    async fn watch(&self, connection: Arc<Connection>) {
        let interval = match self.config.transport {
            McpTransport::Stdio { .. } => Duration::MAX,
            McpTransport::Http { .. } => CHECK_INTERVAL,
        };
        while self.is_current(&connection) {
            _ = timeout(interval, self.doubt.notified()).await;
            if !self.is_current(&connection) {
                return;
            }
            if let Err(fault) = self.offer_tools(&connection).await {
                // A server that runs one call at a time is silent while it works. A call holds a
                // third reference, beside this one and the status's.
                let is_busy = Arc::strong_count(&connection) > 2 && connection.ended().is_none();
                if !is_busy {
                    self.give_up(&connection, &fault);
                }
            }
            sleep(CHECK_GAP).await;
        }
    }

    fn is_current(&self, connection: &Arc<Connection>) -> bool {
        self.status().connection.as_ref().is_some_and(|current| Arc::ptr_eq(current, connection))
    }

    fn give_up(&self, connection: &Arc<Connection>, fault: &Fault) {
        if self.is_current(connection) {
            self.mark_down(fault);
            self.doubt.notify_one();
        }
    }

    fn mark_down(&self, fault: &Fault) -> String {
        let (cause, mut status) = (self.describe(fault), self.status());
        if status.connection.take().is_some() || status.cause != cause {
            tracing::warn!(server = self.config.name, cause, "An MCP server is down");
        }
        status.cause.clone_from(&cause);
        cause
    }

    /// One line for anybody to read, so without the secrets that the server was given.
    fn describe(&self, fault: &Fault) -> String {
        let text = self.status().redactor.redact(&fault.to_string()).into_owned();
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        line.truncate(line.floor_char_boundary(CAUSE_BYTES_MAX));
        line
    }

    /// The connection, made now if there is none.
    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let _alone = self.connecting.lock().await;
        if let Some(connection) = &self.status().connection {
            return Ok(connection.clone());
        }
        let connection = Box::pin(self.connect()).await.map_err(|fault| self.mark_down(&fault))?;
        tracing::info!(server = self.config.name, "Connected to an MCP server");
        Ok(self.status().connection.insert(Arc::new(connection)).clone())
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let transport = self.transport().await.map_err(Fault::NotTaken)?;
        let opened = timeout(self.config.timeout, Connection::open(transport)).await;
        let connection = opened.map_err(|_| self.silence())??;
        self.offer_tools(&connection).await?;
        Ok(connection)
    }

    /// For its results.
    pub async fn redactor(&self) -> Redactor {
        self.environment.redactor_for(&self.config.secrets, &[]).await
    }

    /// Whatever in the server's variables, headers and address may be a key.
    fn configured_secrets(&self) -> Vec<&str> {
        let (secrets, url) = match &self.config.transport {
            McpTransport::Stdio { env, .. } => (env, ""),
            McpTransport::Http { url, headers } => (headers, url.expose()),
        };
        let values = secrets.iter().flat_map(|(_, value)| value.expose().split_whitespace());
        values.chain(url.split(['/', '?', '&', '=']).skip(3)).collect()
    }

    async fn transport(&self) -> Result<Transport, String> {
        let redactor =
            self.environment.redactor_for(&self.config.secrets, &self.configured_secrets()).await;
        self.status().redactor = redactor.clone();
        match &self.config.transport {
            McpTransport::Stdio { command: program, args, env } => {
                let argv = [std::slice::from_ref(program), args].concat();
                let granted = self.environment.with_secrets(&self.config.secrets).await?;
                let mut command = granted.command(&argv, &self.directory);
                command.envs(env.iter().map(|(name, value)| (name, value.expose())));
                let child = Child::start(command, &redactor, self.doubt.clone());
                child
                    .map(Transport::Stdio)
                    .map_err(|cause| format!("cannot run {program}: {cause}"))
            }
            McpTransport::Http { url, headers } => {
                let McpClient { ca_file, allow_http, proxy, .. } = &self.config;
                let client = Client::new(ca_file.clone(), *allow_http, proxy.clone());
                Ok(Transport::Http(Http::new(client, url, headers, self.doubt.clone())?.into()))
            }
        }
    }

    fn silence(&self) -> Fault {
        Fault::Lost(format!("it did not answer within its timeout of {:?}", self.config.timeout))
    }

    async fn offer_tools(&self, connection: &Connection) -> Result<(), Fault> {
        let listing = Box::pin(listing::list(connection, &self.config, &*self.kind_of));
        let listing = timeout(self.config.timeout, listing).await.map_err(|_| self.silence())??;
        let taken = self.catalog.offer(Source::Server(self.index), listing.tools);
        let taken = taken.iter().map(|name| format!("cannot offer `{name}`, as the name is taken"));
        self.status().remarks = listing.remarks.into_iter().chain(taken).take(NOTES_MAX).collect();
        Ok(())
    }

    /// The error is the tool's result.
    pub async fn call(
        &self,
        call: &ToolRequest,
        limit: Option<Duration>,
        stop: &CancellationToken,
    ) -> Result<Answer, String> {
        let (limit, mut sent) = (limit.unwrap_or(Duration::MAX), None);
        let reason = tokio::select! {
            biased;
            () = stop.cancelled() => "stopped".to_owned(),
            outcome = self.deliver(call, &mut sent) => return outcome,
            () = sleep(limit) => format!("timed out after {limit:?}"),
        };
        let Some((connection, id)) = sent else { return Err(format!("{reason} before it began")) };
        let cancel = json!({"requestId": id, "reason": reason});
        _ = timeout(COURTESY_WAIT, connection.notify("notifications/cancelled", cancel)).await;
        self.doubt.notify_one();
        Err(format!("{reason}; the server was told to cancel, but {UNSURE}"))
    }

    /// Sends a call a second time only if the server is known not to have taken the first.
    async fn deliver(
        &self,
        call: &ToolRequest,
        sent: &mut Option<(Arc<Connection>, u64)>,
    ) -> Result<Answer, String> {
        let server = format!("the MCP server `{}`", self.config.name);
        let mut may_repeat = true;
        loop {
            let connection =
                self.connection().await.map_err(|cause| format!("{server} is down: {cause}"))?;
            let unchanged = self.catalog.find(&call.name).filter(|(_, it)| it.hash == call.hash);
            let Some((tool, _)) = unchanged else {
                return Err(format!("{server} has changed this tool, so the call was not made"));
            };
            let id = connection.next_id();
            *sent = Some((connection.clone(), id));
            let params = json!({"name": call.remote_name});
            let arguments = Some((&*call.arguments, &tool.input_schema));
            let fault = match connection.request(id, "tools/call", params, arguments).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            *sent = None;
            let failure = format!("{server} failed: {}", self.describe(&fault));
            match fault {
                Fault::NotTaken(_) => self.give_up(&connection, &fault),
                Fault::Refused(_) => return Err(failure),
                Fault::Lost(_) | Fault::TooLong => {
                    self.doubt.notify_one();
                    return Err(format!("{failure}; {UNSURE}"));
                }
            }
            if !std::mem::take(&mut may_repeat) {
                return Err(failure);
            }
        }
    }
}
