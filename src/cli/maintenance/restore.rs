//! `bothy restore`

use std::io::{self, BufReader, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::access::Access;
use crate::appliance::backup::{self, REPLACED};
use crate::cli::{Outcome, Places, WHO, ask, open_input};
use crate::store::LocalStore;

#[derive(clap::Args)]
pub struct Args {
    /// The backup, or - for standard input
    file: PathBuf,
    /// For the console: only unpack and check it, beside the server, which then confirms it
    #[arg(long, hide = true)]
    stage_only: bool,
    /// For the console: whom the audit log names
    #[arg(long, hide = true, default_value = WHO)]
    by: String,
}

pub async fn run(Args { file, stage_only, by }: Args, places: &Places) -> Outcome {
    let input = BufReader::new(open_input(&file)?);
    if file.as_os_str() == "-" && std::env::var_os("BOTHY_PASSPHRASE").is_none() {
        return Err("the backup takes standard input, so set BOTHY_PASSPHRASE".into());
    }
    let (state_dir, yaml) = (places.state_dir()?, places.yaml_of_box()?);
    let lock = if stage_only { None } else { backup::lock_out_server(&state_dir)? };
    let passphrase = ask::secret("BOTHY_PASSPHRASE", "Passphrase")?;
    places.become_owner()?;
    #[cfg(target_os = "linux")]
    if stage_only {
        // With the server gone nobody would confirm it, and it would hold up the next restore.
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    }
    let staged = backup::stage(&state_dir, &passphrase, input)?;
    // The box's present audit log is about to be replaced.
    Access::new(Arc::new(LocalStore::open(&staged.folder)?)).audit(&by, "restore", "").await;
    if stage_only {
        return Ok(warn(&staged.warnings(&yaml))?);
    }
    backup::confirm(&state_dir)?;
    drop((staged, lock));
    backup::finish_restore(&state_dir, &yaml)?;
    warn(&backup::unapplied(&state_dir, &yaml))?;
    eprintln!("Restored. What it replaced is in {}.", state_dir.join(REPLACED).display());
    if yaml.exists() {
        eprintln!("The box's YAML is {}.", yaml.display());
    }
    Ok(())
}

fn warn(warnings: &[String]) -> io::Result<()> {
    warnings.iter().try_for_each(|warning| writeln!(io::stderr(), "{warning}"))
}
