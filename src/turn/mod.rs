//! Conversations: it admits requests, runs turns, and gives readers their events. It knows no wire
//! format.
//!
//! [`admission`] gives a [`request`] a slot and its thread's claim. A [`run`] then does what the
//! [`state`] asks for next, through the thread's [`writer`]. Readers follow it with [`read`].

mod admission;
mod follower;
mod halt;
mod handover;
mod identities;
mod live;
pub mod observers;
mod read;
mod request;
mod run;
mod setup;
mod state;
mod tally;
mod threads;
mod withdrawn;
mod writer;

pub use admission::Agent;
pub use follower::{Follower, NoRun};
pub use handover::{HandedOver, Handover};
pub use read::{
    Conclusion, End, Entry, Event, Feed, MessageEvent, MessageFeed, Messages, OpenQuestion, Search,
    Thread, message_id,
};
pub use request::{
    Address, Admitted, Envelope, Input, Intent, NewAnswer, NewPrompt, Refusal, Request, Upload,
};
pub use run::Services;
pub use setup::{Configuration, Setup};
pub use tally::{Counts, Tally};
pub use threads::Threads;
pub use writer::merge;
