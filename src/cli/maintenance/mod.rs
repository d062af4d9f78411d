//! The subcommands that back up, restore, update and repair a box.

pub mod backup;
pub mod journal;
pub mod restore;
pub mod update;
