//! `bothy journal`

use std::io::{self, Write};

use super::{Outcome, Places};
use crate::journal::local::verify;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Check every record of every thread. It changes nothing
    Verify,
}

pub fn run(action: Action, places: &Places) -> Outcome {
    let Action::Verify = action;
    let verified =
        verify(&places.state_dir()?, |path, fault| eprintln!("{}: {fault}", path.display()))?;
    match verified.damaged_threads {
        0 => Ok(writeln!(
            io::stdout(),
            "ok: {} threads, {} records",
            verified.threads,
            verified.records
        )?),
        damaged => Err(format!("{damaged} of {} threads are damaged", verified.threads).into()),
    }
}
