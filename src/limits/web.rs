//! Limits of requests.

use std::time::Duration;

use super::{BODY_CHUNK_BYTES, KIB, MIB};

/// Turn requests whose bodies are being read or admitted. One more gets 503.
pub const BODIES_MAX: usize = 64;
/// Large bodies that are parsed at once. Each holds a disk thread, which turns need too.
pub const PARSES_MAX: usize = 1;
/// A body that pauses for this long is given up on, with 408.
pub const BODY_SILENCE_MAX: Duration = Duration::from_secs(60);
/// The body of any route that takes no prompt and no file.
pub const SMALL_BODY_BYTES_MAX: u64 = 64 * KIB as u64;
/// A value that is read whole from a turn request: an answer, a file's name or an address.
pub const FIELD_BYTES_MAX: u64 = 64 * KIB as u64;
/// Longer keys are none of ours, and are not read.
pub const KEY_BYTES_MAX: u64 = 128;
/// Texts and links in one prompt.
pub const PROMPT_PIECES_MAX: usize = 1024;
/// How much of a long string is decoded at a time.
pub const STRING_PIECE_BYTES: u64 = 16 * KIB as u64;
/// What a 503 tells the client.
pub const RETRY_AFTER_SECONDS: &str = "5";

/// Fisk's page sizes.
pub const LISTING_ROWS: usize = 20;
pub const LISTING_ROWS_MAX: usize = 100;
pub const LISTING_IDS_MAX: usize = 50;
pub const SEARCH_PHRASE_BYTES_MAX: usize = 256;
/// Prompt ids that one snapshot checks for repeats. Later ones go unchecked.
pub const SNAPSHOT_IDS_MAX: usize = 4096;

/// The Box page's plots cover an hour.
pub const SAMPLE_EVERY: Duration = Duration::from_secs(60);
pub const SAMPLES_MAX: usize = 60;
/// However many watch the box, the model's server is asked no more often than this.
pub const REACH_REMEMBERED: Duration = Duration::from_secs(30);

/// The least time between two batches of `GET /api/events`. Changes meanwhile are merged.
pub const EVENTS_PAUSE: Duration = Duration::from_millis(200);
/// Things of one kind that such a stream names in one batch. Past it, it names only the kind.
pub const UNREAD_IDS_MAX: usize = 16;
/// How often it looks for what a `bothy` command or another box has changed.
pub const OUTSIDE_CHANGES_CHECK: Duration = Duration::from_secs(2);

/// Markdown that is parsed in one request, and so the longest list, table or code block: about
/// 64,000 tokens. The page sends a long reply a few blocks at a time.
pub const MARKDOWN_BYTES_MAX: usize = 256 * KIB;
/// Its punctuation, lines and table cells. The parser spends up to 100 bytes on each.
pub const MARKDOWN_MARKS_MAX: usize = 48 * 1024;
/// Quotes and lists inside each other. Deeper ones are flattened.
pub const MARKDOWN_DEPTH_MAX: usize = 32;
/// A longer formula is shown as its source.
pub const FORMULA_BYTES_MAX: usize = 4 * KIB;
/// Its commands, groups and scripts. The converter may recurse once for each.
pub const FORMULA_MARKS_MAX: usize = 256;

/// The body of a session's or a bridge's message, as in Iris. Its text has the usual limit.
pub const MESSAGE_BODY_BYTES_MAX: u64 = 10 * MIB as u64;
/// RFC 5322's line. An email's subject is cut there.
pub const SUBJECT_CHARS_MAX: usize = 998;
/// All that a caller keeps in one session's fields. Each change writes all of it again.
pub const METADATA_BYTES_MAX: usize = 64 * KIB;
/// Iris's limit on the SSE streams of one session.
pub const SESSION_STREAMS_MAX: usize = 8;
/// Room for the longest secret, even if all of it is escaped.
pub const SECRET_BODY_BYTES_MAX: u64 = 400 * KIB as u64;

/// One frame from a socket's client.
pub const SOCKET_MESSAGE_BYTES_MAX: usize = MIB;
/// What each socket keeps for reading. Most frames are a line or two.
pub const SOCKET_READ_BYTES: usize = KIB;
/// One fragment, and the pongs that a stalled client still asks for.
pub const SOCKET_UNSENT_BYTES_MAX: usize = 2 * BODY_CHUNK_BYTES;
/// Errors and remarks that a socket may be behind by, over all threads. It then misses the oldest.
pub const NOTICES_MAX: usize = 64;
/// Iris's length for a side note.
pub const NOTE_CHARS_MAX: usize = 2900;
/// A thread's id on Iris's routes.
pub const THREAD_ID_CHARS_MAX: usize = 128;
