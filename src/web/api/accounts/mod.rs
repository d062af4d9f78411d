//! Logging in, users and their tokens.

pub mod login;
pub mod removed;
pub mod tokens;
pub mod users;
