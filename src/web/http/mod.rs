//! What every route shares: the listener, the guard, authentication, bodies and refusals.

pub mod auth;
pub mod body;
pub mod context;
pub mod csv;
pub mod download;
pub mod failure;
pub mod guard;
pub mod json_writer;
pub mod listener;
pub mod prompt;
pub mod router;
pub mod scan;
pub mod stream;
pub mod turns;
