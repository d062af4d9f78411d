//! The command line: a file per subcommand.

mod ca;
mod check;

/// Runs the `bothy` command line with this process's arguments.
pub fn run() -> std::process::ExitCode {
    eprintln!("bothy: no subcommand is built yet");
    std::process::ExitCode::FAILURE
}
