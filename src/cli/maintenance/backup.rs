//! `bothy backup`

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use crate::appliance::backup::{check_passphrase, pack};
use crate::cli::{Outcome, Places, ask};
use crate::store::disk;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    file: PathBuf,
}

pub fn run(Args { file }: Args, places: &Places) -> Outcome {
    let (state_dir, is_piped) = (places.state_dir()?, file == Path::new("-"));
    if is_piped && io::stdout().is_terminal() {
        return Err("a backup is no use on a terminal; name a file".into());
    }
    if !is_piped && file.exists() && !file.is_file() {
        return Err(format!("{} is a folder or a device; name a file", file.display()).into());
    }
    let yaml = places.yaml_of_box()?;
    if places.config.is_some() {
        yaml.metadata().map_err(|cause| format!("cannot read {}: {cause}", yaml.display()))?;
    }
    let passphrase = ask::new_secret("BOTHY_PASSPHRASE", "Passphrase")?;
    check_passphrase(&passphrase)?;
    if is_piped {
        let out = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
        return Ok(pack(&state_dir, &yaml, &passphrase, &out, out.metadata().ok())?);
    }
    // An earlier backup of that name stays until this one is whole.
    let file = std::path::absolute(file)?;
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))
        .map_err(|cause| format!("cannot write {}: {}", file.display(), cause.kind()))?;
    pack(&state_dir, &yaml, &passphrase, draft.as_file(), draft.as_file().metadata().ok())?;
    disk::publish(draft, &file)?;
    eprintln!("Wrote {}. It cannot be opened without the passphrase.", file.display());
    Ok(())
}
