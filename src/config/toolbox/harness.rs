//! `harness`: the built-in tools, gates and stores.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::{Field, choose};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    BoxStatus,
    ListFiles,
    ReadFile,
    WriteFile,
    Attach,
    Shell,
    /// The tools for watches and jobs.
    Lab,
}

const BUILTINS: [(&str, Builtin); 7] = [
    ("box_status", Builtin::BoxStatus),
    ("list_files", Builtin::ListFiles),
    ("read_file", Builtin::ReadFile),
    ("write_file", Builtin::WriteFile),
    ("attach", Builtin::Attach),
    ("shell", Builtin::Shell),
    ("lab", Builtin::Lab),
];

impl Builtin {
    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILTINS.iter().map(|(name, _)| *name)
    }

    pub fn name(self) -> &'static str {
        BUILTINS[self as usize].0
    }

    /// In their fixed order, and each once.
    pub fn named(names: &[String]) -> Result<Vec<Self>, String> {
        let named = names.iter().map(|name| choose(name, &BUILTINS));
        let named: Vec<_> =
            named.collect::<Result<_, _>>().map_err(|cause| format!("a built-in tool {cause}"))?;
        Ok(BUILTINS.iter().map(|(_, tool)| *tool).filter(|tool| named.contains(tool)).collect())
    }
}

#[derive(Clone, Debug)]
pub struct Harness {
    pub builtins: Vec<Builtin>,
    /// Names of the variables that tools inherit, beside `PATH`, `HOME`, `LANG` and `TZ`.
    pub env: Vec<String>,
    /// None: unlimited.
    pub tool_timeout: Option<Duration>,
    /// Whether bothy's own files are hidden from programs. A command can say otherwise.
    pub confine: bool,
    /// Tags that gate, beside `ai:confirm`.
    pub confirm_tags: Vec<String>,
    /// `human_in_the_loop.enabled`: the model can ask questions.
    pub human_in_the_loop: bool,
    pub shell: Shell,
    pub memory: Memory,
    /// None: it depends on where the model is.
    pub pii: Option<Pii>,
}

/// What becomes of personal data on its way to the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pii {
    Redact,
    Reject,
    Off,
}

#[derive(Clone, Debug)]
pub struct Shell {
    pub confirm: bool,
    pub read_paths: Vec<PathBuf>,
    pub write_paths: Vec<PathBuf>,
    /// Run even where the kernel cannot confine it.
    pub allow_unconfined: bool,
}

#[derive(Clone, Debug)]
pub struct Memory {
    pub enabled: bool,
    pub no_index: bool,
    pub read_only: bool,
}

pub(in crate::config) fn read(harness: Field) -> Result<Harness, Fault> {
    let harness = harness.with_keys(
        "builtins env tool_timeout confirm_tags human_in_the_loop shell pii sessions memory \
         confine knowledge tools no_tui no_bell",
    )?;
    let modes = [("redact", Pii::Redact), ("reject", Pii::Reject), ("off", Pii::Off)];
    let pii = harness.get("pii").with_keys("mode")?.get("mode").choice(&modes)?;
    let builtins = builtins(&harness.get("builtins"))?;
    if harness.get("shell").is_set() && !builtins.contains(&Builtin::Shell) {
        harness.get("shell").warn("has no effect until `harness.builtins` names `shell`");
    }
    let timeout = harness.get("tool_timeout").duration()?.unwrap_or(Duration::from_secs(300));
    let questions = harness.get("human_in_the_loop").with_keys("enabled")?;
    Ok(Harness {
        builtins,
        env: harness.get("env").each(variable_name)?,
        tool_timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
        confine: harness.get("confine").flag()?.unwrap_or(true),
        confirm_tags: harness.get("confirm_tags").texts()?,
        human_in_the_loop: questions.get("enabled").flag()?.unwrap_or(false),
        shell: shell(harness.get("shell"))?,
        memory: memory(harness.get("memory"))?,
        pii,
    })
}

fn builtins(field: &Field) -> Result<Vec<Builtin>, Fault> {
    let named = field.each(|item| item.choice(&BUILTINS))?;
    let wanted = |builtin: &Builtin| match field.is_set() {
        true => named.contains(&Some(*builtin)),
        false => *builtin != Builtin::Shell,
    };
    Ok(BUILTINS.iter().map(|(_, builtin)| *builtin).filter(wanted).collect())
}

fn variable_name(field: &Field) -> Result<String, Fault> {
    match field.required()? {
        name if name.is_empty() || name.contains(['=', ' ', '$']) => {
            Err(field.fault("must be a variable's name alone; its value is inherited"))
        }
        name => Ok(name.to_owned()),
    }
}

fn shell(shell: Field) -> Result<Shell, Fault> {
    let shell = shell.with_keys("confirm read_paths write_paths allow_unconfined")?;
    let path = |item: &Field| item.path()?.ok_or_else(|| item.fault("needs a value"));
    Ok(Shell {
        confirm: shell.get("confirm").flag()?.unwrap_or(true),
        read_paths: shell.get("read_paths").each(path)?,
        write_paths: shell.get("write_paths").each(path)?,
        allow_unconfined: shell.get("allow_unconfined").flag()?.unwrap_or(false),
    })
}

fn memory(memory: Field) -> Result<Memory, Fault> {
    let memory = memory.with_keys("enabled no_index read_only backend options")?;
    memory.get("options").with_keys("directory bucket prefix no_require_read_before_update")?;
    Ok(Memory {
        enabled: memory.get("enabled").flag()?.unwrap_or(false),
        no_index: memory.get("no_index").flag()?.unwrap_or(false),
        read_only: memory.get("read_only").flag()?.unwrap_or(false),
    })
}
