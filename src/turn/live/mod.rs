//! What this process keeps in memory about the threads that are in use.

mod lanes;
mod slots;
mod tail;

pub use lanes::Lanes;
pub use slots::{Slot, Slots};
pub use tail::{OpenTail, Tail, Tails};
