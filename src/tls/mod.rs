//! The local certificate authority and the served certificate.

mod provider;

pub use provider::provider;
