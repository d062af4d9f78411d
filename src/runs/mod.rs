//! The one way to run a tool, whoever asks.
//!
//! [`Executor::check`] validates a call against the tools and the role as they are now. The pure
//! [`policy`] says whether it runs, waits for approval or is refused. An [`execution`] then takes
//! its locks, records its start, runs it, cleans up and records its outcome. The [`register`] holds
//! the runs that are not over, and writes them to the [`ledger`] and the audit log.
//!
//! A stop and a cleanup wait for no disk, store or configuration; see [`recovery`] for a crash.

mod check;
mod cleanup;
mod execution;
mod executor;
mod ledger;
mod locks;
mod policy;
mod recovery;
mod register;
mod room;
mod run;
mod uncollected;
mod view;
mod waiting;

pub use check::{Checked, Refusal};
pub use execution::Surroundings;
pub use executor::{AnswerError, Executor};
pub use policy::{Grants, may_use};
pub use recovery::{Recovered, recover};
pub use register::Tracked;
pub use run::{Actor, ChatQuestion, Origin, Run};
pub use view::{is_listed_for, may_see_details, shown_to};
pub use waiting::Withdrawal;
