//! An AI agent in a box. `docs/development/architecture.md` explains how the modules fit together.

mod access;
mod app;
mod appliance;
mod changes;
mod cli;
mod config;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod instruments;
mod journal;
mod lab;
mod limits;
mod model;
mod mutex;
mod net;
mod peers;
mod record;
mod runs;
mod series;
mod shutdown;
#[cfg(test)]
mod simulation;
mod store;
#[cfg(test)]
mod testing;
mod tls;
mod tools;
mod turn;
mod web;

pub use cli::run;
pub use turn::observers::{Channel, Event, Observer, Registration, observe};
