//! The command line: a file per subcommand.

mod ask;
mod banner;
mod check;
mod client;
mod credentials;
mod logging;
mod maintenance;
mod owner;
mod resident;
mod serve;
mod signals;
mod storage;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use clap::Parser;

use crate::config::{Config, Overrides};
use crate::limits::{DISK_THREAD_IDLE_MAX, DISK_THREADS_MAX};
use crate::store::disk;
use crate::tls;
use crate::tools::documents;
use client::{mcp, run};
use credentials::{ca, secret, token, user};
use maintenance::{backup, journal, restore, update};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Whom the audit log names for a command. No user can have this name.
const WHO: &str = "(command line)";

/// An AI agent in a box
#[derive(Parser)]
#[command(name = "bothy", version)]
struct Cli {
    #[command(flatten)]
    places: Places,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Places {
    /// The YAML configuration [default: ./agent.yaml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "BOTHY_CONFIG")]
    config: Option<PathBuf>,
    /// Where the CA, the journal and the accounts are kept [default: $STATE_DIRECTORY, else ~/.local/state/bothy]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Further names of the box, beside those of tls.names
    #[arg(long, global = true, value_name = "NAME", env = "BOTHY_NAMES", value_delimiter = ',')]
    names: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the box
    Serve(serve::Args),
    /// Run a tool on a box that is serving, and exit with its exit code
    Run(run::Args),
    /// Be the MCP server of a box that is serving, on standard input and output
    Mcp(client::Args),
    /// Validate the configuration and list the tools
    Check,
    /// Create, list and revoke bearer tokens
    #[command(subcommand)]
    Token(token::Action),
    /// Add, list and remove users, and set their passwords
    #[command(subcommand)]
    User(user::Action),
    /// Store, list and remove secrets
    #[command(subcommand)]
    Secret(secret::Action),
    /// Show or reset the local certificate authority
    Ca(ca::Args),
    /// Look after the stored threads
    #[command(subcommand)]
    Journal(journal::Action),
    /// Write the state, the YAML and its scripts to a file that is encrypted with age. Asks for a passphrase, or reads BOTHY_PASSPHRASE
    Backup(backup::Args),
    /// Replace the state with a backup, while no server runs
    Restore(restore::Args),
    /// Install a signed update of bothy's image, and reboot
    Update(update::Args),
    /// For the server: index, read or search documents
    #[command(hide = true)]
    Documents { order: String },
    /// For the server: turn the document on standard input into text
    #[command(hide = true)]
    Convert { mode: String },
}

/// Runs the `bothy` command line with this process's arguments.
pub fn run() -> ExitCode {
    let Cli { places, command } = Cli::parse();
    match run_on_one_thread(command.run(places)) {
        Ok(code) => code,
        Err(cause) => {
            eprintln!("bothy: {cause}");
            ExitCode::FAILURE
        }
    }
}

fn run_on_one_thread(command: impl Future<Output = Outcome<ExitCode>>) -> Outcome<ExitCode> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_glibc_heap_small();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .max_blocking_threads(DISK_THREADS_MAX)
        .thread_keep_alive(DISK_THREAD_IDLE_MAX);
    runtime.build()?.block_on(Box::pin(command))
}

/// Has glibc do as musl does: keep one heap for all threads, and give back every large block.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_glibc_heap_small() {
    // SAFETY: mallopt only sets a number, and no other thread exists yet.
    unsafe {
        // Each further arena would keep its own freed memory.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Its quick lists would keep small blocks from merging with their neighbours.
        libc::mallopt(libc::M_MXFAST, 0);
        // Left to rise, it would put sled's sparse 6 MiB of page tables on the heap, and zero them.
        libc::mallopt(libc::M_MMAP_THRESHOLD, crate::limits::SLED_SEGMENT_BYTES as i32);
    }
}

impl Command {
    async fn run(self, places: Places) -> Outcome<ExitCode> {
        if matches!(
            self,
            Self::Check | Self::Token(_) | Self::User(_) | Self::Secret(_) | Self::Journal(_)
        ) {
            places.become_owner()?;
        }
        let done = match self {
            Self::Run(args) => return Ok(Box::pin(run::run(args)).await),
            Self::Mcp(args) => Box::pin(mcp::run(args)).await,
            Self::Serve(args) => serve::run(args, &places).await,
            Self::Check => {
                Ok(check::run(&places.config()?, &places.state_dir()?, places.local_store()?)
                    .await?)
            }
            Self::Token(action) => token::run(action, &places).await,
            Self::User(action) => user::run(action, &places).await,
            Self::Secret(action) => secret::run(action, &places).await,
            Self::Ca(args) => ca::run(args, places.tls_settings(&places.config()?)?),
            Self::Journal(action) => journal::run(action, &places).await,
            Self::Backup(args) => backup::run(args, &places),
            Self::Restore(args) => restore::run(args, &places).await,
            Self::Documents { order } => Ok(Box::pin(documents::work(&order)).await?),
            Self::Convert { mode } => return Ok(documents::convert_input(&mode)),
            Self::Update(args) => update::run(args).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// A file, or standard input for `-`.
fn open_input(path: &Path) -> Result<Box<dyn io::Read>, String> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = std::fs::File::open(path);
    Ok(Box::new(file.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?))
}

impl Places {
    fn become_owner(&self) -> io::Result<()> {
        owner::become_owner_of(&self.state_dir()?)
    }

    fn config(&self) -> Result<Config, Box<dyn Error>> {
        Ok(Config::load(self.config.as_deref(), Overrides::default())?)
    }

    /// The YAML of the box in the state directory, whether or not there is one yet.
    fn yaml_of_box(&self) -> io::Result<PathBuf> {
        let state_dir = self.state_dir()?;
        let named = self.config.clone().or(crate::appliance::backup::served_file(&state_dir)?);
        if let Some(yaml) = Config::path(named.as_deref()) {
            return Config::location(Some(yaml));
        }
        // No server has run here yet. A service will start in the state directory.
        let in_state = state_dir.join("agent.yaml");
        match in_state.exists() || env::var_os("STATE_DIRECTORY").is_some() {
            true => Ok(in_state),
            false => Config::location(None),
        }
    }

    /// Makes it, if it is new.
    fn state_dir(&self) -> io::Result<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state_home =
            || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let chosen = self
            .state_dir
            .clone()
            .or_else(|| variable("STATE_DIRECTORY"))
            .or_else(|| Some(state_home()?.join("bothy")));
        let path =
            std::path::absolute(chosen.ok_or_else(|| {
                io::Error::other("there is no home directory; give --state-dir")
            })?)?;
        disk::make_folder(&path).map_err(|cause| self.unusable(&path, &cause))?;
        Ok(path)
    }

    fn unusable(&self, state_dir: &Path, cause: &io::Error) -> io::Error {
        io::Error::other(format!(
            "the state directory {} cannot be used: {cause}",
            state_dir.display()
        ))
    }

    fn tls_settings(&self, config: &Config) -> io::Result<tls::Settings> {
        let crate::config::Tls { mut names, cert_file, key_file } = config.tls.clone();
        names.extend(self.names.iter().filter(|name| !name.is_empty()).cloned());
        Ok(tls::Settings { state_dir: self.state_dir()?, names, cert_file, key_file })
    }
}
