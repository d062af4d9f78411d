//! Asking for what must not stand on a command line.

use std::env::{self, VarError};
use std::io::{self, IsTerminal};

/// From `variable` if that is set, else typed twice, else the first line of a pipe.
pub fn new_secret(variable: &str, label: &str) -> io::Result<String> {
    let first = secret(variable, label)?;
    let was_typed = env::var_os(variable).is_none() && io::stdin().is_terminal();
    if was_typed && first != hidden("Again")? {
        return Err(io::Error::other("the two entries differ; nothing was changed"));
    }
    Ok(first)
}

pub fn secret(variable: &str, label: &str) -> io::Result<String> {
    match env::var(variable) {
        Ok(value) => Ok(value),
        Err(VarError::NotPresent) if io::stdin().is_terminal() => hidden(label),
        Err(VarError::NotPresent) => io::stdin().lines().next().unwrap_or_else(|| {
            Err(io::Error::other(format!("there is no terminal to ask at; set {variable}")))
        }),
        Err(cause) => Err(io::Error::other(format!("{variable}: {cause}"))),
    }
}

pub fn hidden(label: &str) -> io::Result<String> {
    rpassword::prompt_password(format!("{label}: "))
}
