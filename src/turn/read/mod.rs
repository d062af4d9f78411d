//! Reading a thread: as events for a stream, or as whole messages.

mod event;
mod feed;
mod message_feed;
mod messages;
mod search;
mod thread;

pub use event::{End, Event, OpenQuestion};
pub use feed::{Feed, Span};
pub use message_feed::{Conclusion, MessageEvent, MessageFeed};
pub use messages::{Entry, Messages, message_id};
pub use search::Search;
pub use thread::{Path, Thread};
