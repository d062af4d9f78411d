//! What a model is told of a call.

use serde::Serialize;

use crate::limits::KIB;
use crate::record::{CleanupState, FileRef, RunEnd, RunState};
use crate::runs::Run;

pub const REFUSED: &str = "the user refused this call; do not try it again unless they ask";

pub struct Returned {
    pub output: String,
    pub is_error: bool,
    pub files: Vec<FileRef>,
    pub end: Option<RunEnd>,
}

impl From<Result<String, String>> for Returned {
    fn from(result: Result<String, String>) -> Self {
        let is_error = result.is_err();
        Self {
            output: result.unwrap_or_else(|cause| cause),
            is_error,
            files: Vec::new(),
            end: None,
        }
    }
}

/// Fisk's form, in which any exit code is a result and no error.
#[derive(Serialize)]
struct Exited<'a> {
    command: &'a str,
    exit_code: i32,
    output: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cleanup: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Returned {
    /// `whole` says where the whole output is, if the run has less.
    pub fn of(run: &Run, whole: Option<(String, Option<FileRef>)>) -> Self {
        let (mut note, file) = whole.unzip();
        let cleanup = run.cleanup.map(|cleanup| match (cleanup, &run.cleanup_error) {
            (CleanupState::Failed, Some(cause)) => {
                format!("{cause}, so the equipment may be left as it was")
            }
            _ => "its cleanup ran".to_owned(),
        });
        // The executor keeps no chat's output, so a run that has none was made for an earlier try.
        let output = run.output.as_deref().unwrap_or(match run.has_started {
            true => "[this call had already run, and was not run again; its output is lost]",
            false => "",
        });
        let result = match (run.exit_code, &run.error) {
            (Some(exit_code), _) => {
                let (command, truncated, cleanup) =
                    (&run.command, run.truncated, cleanup.as_deref());
                let exited =
                    Exited { command, exit_code, output, truncated, cleanup, note: note.take() };
                // With room for its escapes, or the buffer would double.
                let mut json = Vec::with_capacity(output.len() + output.len() / 8 + KIB);
                serde_json::to_writer(&mut json, &exited).expect("text and numbers serialize");
                Ok(String::from_utf8(json).expect("JSON is text"))
            }
            (None, None) => Ok(output.to_owned()),
            (None, Some(_)) if run.state == RunState::Denied => Err(REFUSED.to_owned()),
            (None, Some(cause)) => {
                let cleaned = cleanup.map(|cleanup| format!("; {cleanup}")).unwrap_or_default();
                Err(match output {
                    "" => format!("{cause}{cleaned}"),
                    _ => format!("{cause}{cleaned}. Its output until then:\n{output}"),
                })
            }
        };
        let returned = Self { files: run.files.clone(), end: Some(run.summary()), ..result.into() };
        // The redraws of a progress line are not worth a link on the page.
        returned.with_whole(note, file.flatten().filter(|_| run.truncated))
    }

    pub fn with_whole(mut self, note: Option<String>, file: Option<FileRef>) -> Self {
        self.output.extend(note.map(|note| format!("\n[{note}]")));
        self.files.extend(file);
        self
    }
}
