//! What only the embedded page needs of the box: its files, Markdown and exports.

pub mod assets;
pub mod export;
pub mod markdown;
