//! Reaching a model's server, and asking it about itself.

pub mod catalog;
mod endpoint;
mod routes;
mod survey;

pub use endpoint::Endpoint;
pub use survey::Survey;
