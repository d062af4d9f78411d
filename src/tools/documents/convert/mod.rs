//! Turning a document into text, in a process that may be taken over by it.
//!
//! `bothy convert` gets the file as its input. It limits and confines itself before it reads a
//! byte, and prints the text with a form feed after each page.

mod docx;
mod pdf;
mod symbol;
mod xlsx;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::own_command;
use super::shelf::{DocumentKind, Problem};
use crate::limits::MIB;
use crate::limits::folder::{
    COMPLAINTS_BYTES_MAX, CONVERTER_CPU_MAX, CONVERTER_MEMORY_BYTES_MAX, CONVERTER_WAIT_MAX,
    DOCUMENT_TEXT_BYTES_MAX,
};
use crate::tools::process::{self, View};

use symbol::{SYMBOL_CODES, symbol};

/// Exit codes beside pdftotext's, which gives 1 for a file that it cannot open.
const NOT_CONFINED: u8 = 126;
const NOT_INSTALLED: u8 = 127;
/// Office wraps an encrypted file in the container of its older formats.
const OLD_OFFICE: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];
/// The mode for a second pass over a PDF. Each other mode is a kind's name.
const WORD_BOXES: &str = "boxes";

type Failure = Box<dyn std::error::Error>;

/// The worker's side.
pub async fn convert(
    kind: DocumentKind,
    file: &File,
    view: Option<&View>,
) -> Result<String, Problem> {
    let mut start = [0; 4];
    if file.read_at(&mut start, 0)? == 0 {
        return Err(Problem::lasting("is empty"));
    } else if start == OLD_OFFICE {
        let name = kind.name();
        return Err(Problem::lasting(format!(
            "is encrypted, or in an older Office format; save it as {name} with no password"
        )));
    }
    let converter = Converter { kind, file, view };
    let converting = async {
        let (text, complaints) = converter.run(kind.name(), read_text).await?;
        if kind != DocumentKind::Pdf {
            return Ok(text);
        } else if complaints.contains("Error") && !text.contains(char::is_alphanumeric) {
            // pdftotext ends well even when it could read none of the pages.
            return Err(explain(kind, ExitStatus::default(), &complaints));
        }
        let (text, _) =
            converter.run(WORD_BOXES, async |it| pdf::mark_exponents(&text, it).await).await?;
        // Word leaves the font Symbol's own codes in a PDF.
        let known = |it| if SYMBOL_CODES.contains(&it) { symbol(it) } else { it };
        Ok(text.chars().map(known).collect())
    };
    timeout(CONVERTER_WAIT_MAX, converting).await.map_err(|_| {
        Problem::passing(format!("was not read within {} seconds", CONVERTER_WAIT_MAX.as_secs()))
    })?
}

struct Converter<'a> {
    kind: DocumentKind,
    file: &'a File,
    view: Option<&'a View>,
}

impl Converter<'_> {
    /// What `read` makes of its output, and the last of its complaints.
    async fn run(
        &self,
        mode: &str,
        read: impl AsyncFnOnce(ChildStdout) -> Result<String, Problem>,
    ) -> Result<(String, String), Problem> {
        let mut command = own_command(["convert", mode])?;
        command.stdin(self.file.try_clone()?).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(view) = self.view {
            process::confine(view, &mut command, Path::new("/"));
        }
        let mut child = command.kill_on_drop(true).spawn()?;
        let output = child.stdout.take().expect("it is piped");
        let errors = child.stderr.take().expect("it is piped");
        let (text, complaints, status) =
            tokio::try_join!(read(output), last_words(errors), async { Ok(child.wait().await?) })?;
        match status.success() {
            true => Ok((text, complaints)),
            false => Err(explain(self.kind, status, &complaints)),
        }
    }
}

async fn read_text(output: ChildStdout) -> Result<String, Problem> {
    let mut text = Vec::new();
    match output.take(DOCUMENT_TEXT_BYTES_MAX as u64 + 1).read_to_end(&mut text).await? {
        ..=DOCUMENT_TEXT_BYTES_MAX => Ok(String::from_utf8_lossy(&text).into_owned()),
        _ => Err(too_much_text()),
    }
}

fn too_much_text() -> Problem {
    too_large(format!("it has over {} MiB of text", DOCUMENT_TEXT_BYTES_MAX / MIB))
}

async fn last_words(mut errors: impl AsyncRead + Unpin) -> Result<String, Problem> {
    let mut kept = Vec::new();
    while errors.read_buf(&mut kept).await? > 0 {
        kept.drain(..kept.len().saturating_sub(COMPLAINTS_BYTES_MAX));
    }
    Ok(String::from_utf8_lossy(&kept).into_owned())
}

fn too_large(cause: String) -> Problem {
    Problem::lasting(format!("is too large to read: {cause}"))
}

fn explain(kind: DocumentKind, status: ExitStatus, complaints: &str) -> Problem {
    let says = |words: &[&str]| words.iter().any(|words| complaints.contains(words));
    let last = complaints.lines().last().unwrap_or_default().replace(char::is_control, " ");
    match (status.code().map(|code| code as u8), status.signal()) {
        (Some(NOT_INSTALLED), _) => Problem::passing(
            "cannot be read, since this box lacks pdftotext; install the package poppler-utils",
        ),
        (Some(NOT_CONFINED), _) => Problem::passing(format!("could not be read: {last:.200}")),
        (_, Some(libc::SIGXCPU)) => {
            too_large(format!("it takes over {} seconds", CONVERTER_CPU_MAX.as_secs()))
        }
        (_, Some(libc::SIGKILL | libc::SIGTERM)) => Problem::passing(
            "could not be read: its converter was killed, perhaps for lack of memory",
        ),
        _ if says(&["Out of memory", "out of memory", "bad_alloc", "memory allocation of"]) => {
            let limit = CONVERTER_MEMORY_BYTES_MAX / MIB as u64;
            too_large(format!("it takes over {limit} MiB of memory"))
        }
        _ if says(&["Incorrect password", "security handler"]) => {
            Problem::lasting("is encrypted; save a copy with no password")
        }
        _ => Problem::lasting(format!("is damaged, or is no {} file ({last:.200})", kind.name())),
    }
}

/// The converter's side.
pub fn convert_input(mode: &str) -> ExitCode {
    let fail = |code: u8, cause: Failure| {
        eprintln!("{cause}");
        ExitCode::from(code)
    };
    let input = io::stdin().as_fd().try_clone_to_owned().map(File::from).map_err(Failure::from);
    let input = match input.and_then(|input| restrict(&input).map(|()| input)) {
        Ok(input) => input,
        Err(cause) => return fail(NOT_CONFINED, cause),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let converted = match mode {
        "docx" => docx::convert(input, &mut out),
        "xlsx" => xlsx::convert(input, &mut out),
        _ => {
            // The layout keeps a table's rows together. By this name, the input can be sought in.
            let form = if mode == WORD_BOXES { "-bbox" } else { "-layout" };
            let arguments = [form, "-enc", "UTF-8", "/dev/stdin", "-"];
            let cause = std::process::Command::new("pdftotext").args(arguments).exec();
            let is_missing = cause.kind() == io::ErrorKind::NotFound;
            return fail(if is_missing { NOT_INSTALLED } else { NOT_CONFINED }, cause.into());
        }
    };
    converted
        .and_then(|()| Ok(out.flush()?))
        .map_or_else(|cause| fail(1, cause), |()| ExitCode::SUCCESS)
}

fn restrict(input: &File) -> Result<(), Failure> {
    let seconds = CONVERTER_CPU_MAX.as_secs();
    // At the first limit of time comes SIGXCPU, which names the cause; at the second, SIGKILL.
    for (resource, first, second) in [
        (Resource::Data, CONVERTER_MEMORY_BYTES_MAX, CONVERTER_MEMORY_BYTES_MAX),
        (Resource::Cpu, seconds, seconds + 1),
        (Resource::Fsize, 0, 0),
        (Resource::Core, 0, 0),
    ] {
        let allowed = getrlimit(resource).maximum.unwrap_or(u64::MAX);
        let [current, maximum] = [first, second].map(|limit| Some(limit.min(allowed)));
        setrlimit(resource, Rlimit { current, maximum })?;
    }
    shut_in(input)
}

/// As far as the kernel can: it reads only its input and the system's programs, writes nothing,
/// and opens no TCP connection.
#[cfg(target_os = "linux")]
fn shut_in(input: &File) -> Result<(), Failure> {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
        Scope, path_beneath_rules,
    };
    const WANTED: ABI = ABI::V9;
    let system = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/fonts"];
    Ruleset::default()
        .handle_access(AccessFs::from_all(WANTED))?
        .handle_access(AccessNet::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(system, AccessFs::from_read(WANTED)))?
        .add_rule(PathBeneath::new(input, AccessFs::ReadFile))?
        .restrict_self()?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn shut_in(_: &File) -> Result<(), Failure> {
    Ok(())
}
