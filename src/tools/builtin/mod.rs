//! The tools that bothy brings with it.

mod catalog;
mod delegate;
pub mod files;
pub mod human;
pub mod lab_folder;
pub mod memory;
mod native;
mod secret;
mod shell;
mod text;

pub use catalog::{DEFAULTS, DELEGATE, SEARCH_FILES, tools};
