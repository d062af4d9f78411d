//! The local certificate authority and the served certificate.
//!
//! The root's key signs one issuer and is then forgotten. Both are confined to local names, so a
//! stolen card cannot pose as a public site. The issuer signs the leaf, again whenever the box's
//! names change or the leaf ages. `docs/certificates.md` is the owner's view of this.

mod authority;
mod certificate;
mod certificates;
mod clock;
mod constraints;
mod error;
mod files;
mod mint;
mod names;
mod provider;
mod served;
mod survey;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use authority::{inspect, reset};
pub use certificates::Certificates;
pub use error::TlsError;
pub use provider::provider;
pub use survey::awaits_time_server;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub state_dir: PathBuf,
    /// Names and addresses beside those that the box finds itself.
    pub names: Vec<String>,
    /// With `key_file`: a site's own certificate.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}
