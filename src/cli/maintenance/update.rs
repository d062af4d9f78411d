//! `bothy update`

use std::io::{self, Read, Write};
use std::path::PathBuf;

use crate::appliance::system::Request;
use crate::cli::{Outcome, open_input};
use crate::limits::COPY_CHUNK_BYTES;

#[derive(clap::Args)]
pub struct Args {
    /// The signed update, or - for standard input. Without one, shows the state of the slots
    file: Option<PathBuf>,
    /// Leave it to be tried at the next boot
    #[arg(long)]
    no_reboot: bool,
}

pub async fn run(Args { file, no_reboot }: Args) -> Outcome {
    let Some(file) = file else {
        return Ok(writeln!(io::stdout(), "{:#}", Request::begin("status").await?.json().await?)?);
    };
    let (mut input, mut chunk) = (open_input(&file)?, vec![0; COPY_CHUNK_BYTES]);
    let mut request = Request::begin("update").await?;
    while let bytes @ 1.. = input.read(&mut chunk)?
        && request.send(&chunk[..bytes]).await
    {}
    let installed = request.json().await?;
    let version = installed["version"].as_str().unwrap_or_default();
    eprintln!("Installed {version}. The next boot tries it once, and keeps it if it works.");
    if !no_reboot {
        Request::begin("reboot").await?.reply().await?;
    }
    Ok(())
}
