//! What a confined program sees of the state directory, and what else is hidden from it.
//!
//! It sees the folder [`HOME`] in the state directory's place, so whatever bothy comes to store is
//! hidden unasked. Under systemd the state directory is the only lasting place that a program can
//! write, and is its `$HOME`, so that folder is writable.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{Config, McpTransport, Nats, Piece};
use crate::folder;
use crate::store::disk::{self, if_found};
use crate::store::jetstream::Address;

pub const HOME: &str = "home";
/// Lists what people and programs had put into the state directory when [`HOME`] was first made.
const INHERITED: &str = "home.json";
const FORMAT: u32 = 1;
/// bothy's own entries, up to their first dot, so that `secrets.key.old` counts too.
const OWN: &str = "agent before-restore ca cleanups config-from-backup folder-cache home \
    journal lab runs secrets series store threads";
/// The Debian package's file of environment variables.
const ENVIRONMENT_FILE: &str = "/etc/default/bothy";

/// It is stored with a cleanup, which may have to run when no configuration loads.
#[derive(Serialize, Deserialize)]
pub struct View {
    /// As bothy spells it.
    pub state_dir: PathBuf,
    /// With links resolved.
    pub real_state_dir: PathBuf,
    /// The entries of the state directory that stay in sight. Some may not exist.
    pub shared: Vec<PathBuf>,
    /// Files and folders elsewhere. Some may not exist.
    pub hidden: Vec<PathBuf>,
    /// The lab folder's tree, relative to the state directory. It is shown read-only.
    pub lab_folder: Option<PathBuf>,
}

/// The paths that a configuration names.
pub struct Named {
    /// Programs, and the folders that they run in.
    needed: Vec<PathBuf>,
    private: Vec<PathBuf>,
    nats: Option<Nats>,
}

#[derive(Serialize, Deserialize)]
struct Inherited {
    format: u32,
    shared: Vec<String>,
}

impl Named {
    pub fn by(config: &Config) -> Self {
        let argvs = config.commands.iter().flat_map(|command| [&command.run, &command.cleanup]);
        let commands = argvs.filter_map(|argv| match argv.first()?.0.first()? {
            Piece::Text(program) => Some(program),
            Piece::Placeholder(_) => None,
        });
        let servers = config.mcp_clients.iter().filter_map(|server| match &server.transport {
            McpTransport::Stdio { command, .. } => Some(command),
            McpTransport::Http { .. } => None,
        });
        let programs = commands.chain(servers).chain(&config.application_path).map(PathBuf::from);
        let folders = config.commands.iter().flat_map(|command| &command.directory);
        let scripts = config.path.iter().map(|file| file.with_file_name("scripts"));
        let needed = programs.filter(|program| program.is_absolute()).chain(scripts);
        let needed = needed.chain(folders.chain(&config.root_directory).cloned()).collect();

        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let (yaml, tls_key) = (config.path.clone(), config.tls.key_file.clone());
        let private = [yaml, tls_key, credentials, Some(ENVIRONMENT_FILE.into())];
        Self { needed, private: private.into_iter().flatten().collect(), nats: config.nats.clone() }
    }
}

impl View {
    /// Blocks.
    pub fn survey(state_dir: PathBuf, lab_folder: &Path, named: Named) -> io::Result<Self> {
        let real_state_dir = state_dir.canonicalize()?;
        let mut shared = inherited(&state_dir)?;
        // Places to mount on. Made now, since the disk may be full when they are needed.
        disk::make_folder(&state_dir.join(HOME).join("threads"))?;
        let has_place = disk::make_folder(&state_dir.join(HOME).join(folder::NAME)).is_ok();
        let lab_folder = below(lab_folder, &state_dir).filter(|_| has_place).map(PathBuf::from);

        shared.push("scripts".into());
        for path in &named.needed {
            // A virtual environment's `python` is a link that leads out of it.
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            let path = folder.unwrap_or_default().join(path.file_name().unwrap_or_default());
            let entry = below(&path, &real_state_dir).and_then(|inside| inside.iter().next());
            shared.extend(entry.filter(|name| !is_own(&state_dir, name)).map(PathBuf::from));
        }
        shared.sort();
        shared.dedup();

        let mut hidden = named.private;
        hidden.extend(named.nats.iter().flat_map(Address::private_files));
        hidden.extend(other_mounts_of(&real_state_dir)?);
        for entry in fs::read_dir(&state_dir)? {
            // The journal, say, may have been moved to another disk, behind a link.
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if path.is_symlink() && name != HOME && is_own(&state_dir, &name) {
                hidden.extend(path.canonicalize());
            }
        }
        let hidden = hidden.iter().map(std::path::absolute).collect::<io::Result<_>>()?;
        Ok(Self { state_dir, real_state_dir, shared, hidden, lab_folder })
    }
}

/// The rest of `path`, if it names something inside `folder`.
pub fn below<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let rest = path.strip_prefix(folder).ok().filter(|rest| !rest.as_os_str().is_empty())?;
    rest.components().all(|part| matches!(part, Component::Normal(_))).then_some(rest)
}

/// Errs towards yes. Each of bothy's folders has a file `format`, and its notes begin with a dot.
fn is_own(state_dir: &Path, name: &OsStr) -> bool {
    let (path, name) = (state_dir.join(name), name.to_string_lossy());
    match name.split('.').next().unwrap_or_default() {
        "" => name.starts_with(".restore") || !path.is_dir(),
        stem => OWN.split(' ').any(|own| own == stem) || path.join("format").exists(),
    }
}

/// Lists them the first time, and from then on reads that list.
fn inherited(state_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let file = state_dir.join(INHERITED);
    let Inherited { format, shared } = match if_found(fs::read(&file))? {
        Some(json) => serde_json::from_slice(&json)
            .map_err(|cause| io::Error::other(format!("{INHERITED} is damaged: {cause}")))?,
        None => {
            let names = fs::read_dir(state_dir)?.filter_map(|entry| Some(entry.ok()?.file_name()));
            let names = names.filter(|name| !is_own(state_dir, name));
            let shared = names.filter_map(|name| name.into_string().ok()).collect();
            let inherited = Inherited { format: FORMAT, shared };
            disk::replace(&file, &serde_json::to_vec(&inherited)?)?;
            inherited
        }
    };
    disk::refuse_newer(INHERITED, format, FORMAT)?;
    Ok(shared.into_iter().map(PathBuf::from).collect())
}

/// Other paths to the same folder. On bothy's image, `/var/lib/bothy` is also `/data/bothy`.
fn other_mounts_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let table = if_found(fs::read("/proc/self/mountinfo"))?.unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    // Each mount shows one folder of a file system, its root, at a mount point.
    let mounts: Vec<(PathBuf, PathBuf)> = (table.lines())
        .filter_map(|line| {
            let mut paths = line.split(' ').skip(3).map(|path| path.replace("\\040", " ").into());
            paths.next().zip(paths.next())
        })
        .collect();
    let moved = |path: &Path, from, to: &Path| Some(to.join(path.strip_prefix(from).ok()?));
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let mut others = Vec::new();
    for on_disk in mounts.iter().filter_map(|(root, point)| moved(folder, point, root)) {
        others.extend(mounts.iter().filter_map(|(root, point)| moved(&on_disk, root, point)));
    }
    others.sort();
    others.dedup();
    others.retain(|other| other != folder && identity(other) == identity(folder));
    Ok(others)
}
