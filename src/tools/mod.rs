//! The tools that can be called. `docs/tools.md` describes them.
//!
//! Each [`kind`] of tool plans a call, which checks it and settles exactly what would run. Only
//! the executor in `runs` goes on to run it.

mod application;
pub mod arguments;
mod builtin;
mod catalog;
mod cleanup;
mod command;
pub mod documents;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gather;
mod kind;
pub mod mcp;
mod paths;
mod process;
mod program;
mod quote;
pub mod readings;
mod sandbox;
#[cfg(test)]
mod tests;
mod tool;
mod toolbox;
mod whole_output;

pub use builtin::DELEGATE;
pub use builtin::human::answer_result;
pub use catalog::Source;
pub use cleanup::{Cleanup, CleanupProgram, SafeWrite};
pub use folder::{ATTACHMENTS, remove_thread_folder, thread_folder};
pub use kind::{Action, Delegation, End, Kind, Offered, Outcome, Plan, Scope, SharedLock};
pub use process::abridged;
pub use tool::{BUILT_IN, CONFIRM, Entry, Gate, READ_ONLY, Terms, Tool};
pub use toolbox::{PlanError, Prepared, Toolbox};
pub use whole_output::{WHOLE_OUTPUT_TITLE, WholeOutput};
