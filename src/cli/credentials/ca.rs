//! `bothy ca`

use std::error::Error;
use std::io::{self, Write};

use crate::tls;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the root's path, fingerprint and constraints, and the certificate's names (default)
    Show,
    /// Print the root certificate as PEM
    Root,
    /// Make a new CA for the box's present names; every device must then trust the new root
    Reset,
}

pub fn run(args: Args, settings: tls::Settings) -> Result<(), Box<dyn Error>> {
    let out = &mut io::stdout().lock();
    match args.action.unwrap_or(Action::Show) {
        Action::Show => show(&settings, out),
        Action::Root => Ok(out.write_all(tls::inspect(&settings)?.root_pem.as_bytes())?),
        Action::Reset => {
            if let Some(aside) = tls::reset(&settings)? {
                writeln!(out, "The old CA is kept in {}.", aside.display())?;
            }
            writeln!(
                out,
                "Trust the new root on every device. A running server takes it up itself.\n"
            )?;
            show(&settings, out)
        }
    }
}

fn show(settings: &tls::Settings, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let ca = tls::inspect(settings)?;
    writeln!(out, "Root:         {}", ca.root_path.display())?;
    writeln!(out, "SHA-256:      {}", ca.fingerprint)?;
    writeln!(out, "Permits:      {}", ca.permitted.join(", "))?;
    match ca.leaf {
        Some((names, last_day)) => {
            writeln!(out, "Leaf names:   {}", names.join(", "))?;
            writeln!(out, "Leaf expires: {last_day}")?;
        }
        None => writeln!(out, "Leaf:         none yet; the server issues it")?,
    }
    if !ca.left_out.is_empty() {
        let names = ca.left_out.join(", ");
        writeln!(out, "Left out:     {names} (`bothy ca reset` makes a root that permits them)")?;
    }
    if let Some(file) = &settings.cert_file {
        writeln!(out, "Site's own:   {}", file.display())?;
    }
    ca.issuer_problem.map_or(Ok(()), |problem| Err(problem.into()))
}
