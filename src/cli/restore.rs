//! `bothy restore`

use std::io::{self, BufReader, Write};
use std::path::PathBuf;

use super::{Outcome, Places, ask, open_input};
use crate::appliance::backup::{REPLACED, finish_restore, lock_out_server, stage};

#[derive(clap::Args)]
pub struct Args {
    /// The backup, or - for standard input
    file: PathBuf,
    /// For the console: unpack it beside the server, whose next start takes it up
    #[arg(long, hide = true)]
    stage_only: bool,
}

pub fn run(Args { file, stage_only }: Args, places: &Places) -> Outcome {
    let input = BufReader::new(open_input(&file)?);
    if file.as_os_str() == "-" && std::env::var_os("BOTHY_PASSPHRASE").is_none() {
        return Err("the backup takes standard input, so set BOTHY_PASSPHRASE".into());
    }
    let state_dir = places.state_dir()?;
    let lock = if stage_only { None } else { lock_out_server(&state_dir)? };
    let passphrase = ask::secret("BOTHY_PASSPHRASE", "Passphrase")?;
    places.become_owner()?;
    if let Some(warning) = stage(&state_dir, &passphrase, input)? {
        writeln!(io::stderr(), "{warning}")?;
    }
    if !stage_only {
        drop(lock);
        finish_restore(&state_dir)?;
        eprintln!("Restored. What it replaced is in {}.", state_dir.join(REPLACED).display());
    }
    Ok(())
}
