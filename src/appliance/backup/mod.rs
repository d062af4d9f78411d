//! A box as one encrypted tar stream, and back. Everything here blocks.
//!
//! The archive holds the state directory, and in [`CONFIGURATION`] the YAML with its files. A
//! restore is [`stage`]d aside, [`confirm`]ed by whoever asked for it, and [`finish_restore`]d
//! while no server runs. Its folder's name says how far it got, for the start after a power cut.

mod configuration;
mod finish;
mod fitting;
mod format_1;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod moves;
mod pack;
mod seal;
mod stage;

use std::io;
use std::path::Path;

pub use configuration::{note_in_force, note_served_file, served_file, unapplied, was_in_force};
pub use finish::{confirm, discard_unconfirmed, finish_restore, lock_out_server};
pub use pack::pack;
pub use seal::check_passphrase;
pub use stage::stage;

/// Holds what the latest restore replaced.
pub const REPLACED: &str = "before-restore";
/// The archive's layout. Format 1 has no such file, and has the YAML only if the state had.
const FORMAT_FILE: &str = "backup-format";
const FORMAT: u32 = 2;
const CONFIGURATION: &str = "bothy-config";
const YAML: &str = "agent.yaml";
/// What is owed to this very box's equipment, or waits to act on it. It is never backed up, and a
/// restore neither brings it nor takes it.
const OF_THIS_BOX: [&str; 2] = ["cleanups", "runs"];
/// Lists the entries of the state that confined commands see. A start makes it anew if it is missing.
const SHARED_LIST: &str = "home.json";

const WORK_PREFIX: &str = ".restore-";
const UNPACKING: &str = ".restore-unpacking";
const CHECKED: &str = ".restore-checked";
const MOVING_IN: &str = ".restore-moving-in";

const NOT_A_BACKUP: &str = "this is not a bothy backup";
const WRONG_PASSPHRASE: &str = "the passphrase is wrong, or the backup is damaged";
const DAMAGED: &str = "the backup is damaged or cut off";

/// Adds the path, which the system's error message lacks.
fn failed<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> io::Error + 'a {
    move |cause| io::Error::new(cause.kind(), format!("cannot {verb} {}: {cause}", path.display()))
}
