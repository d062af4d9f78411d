//! The subcommands for users, tokens, secrets and the certificate authority.

pub mod ca;
pub mod secret;
pub mod token;
pub mod user;
