//! How the YAML and its values are written, whichever key they stand under.

pub mod duration;
pub mod fault;
pub mod field;
pub mod url;
pub mod yaml;
