//! Limits of tools.

use std::time::Duration;

use super::KIB;

/// What the model gets of a tool's output: half from its start and half from its end.
pub const OUTPUT_BYTES_MAX: usize = 64 * KIB;
/// What a page is shown, and the journal keeps, of a tool while it runs.
pub const LIVE_BYTES_MAX: usize = 256 * KIB;
/// One live piece fits a record even if JSON escapes all of it.
pub const LIVE_PIECE_BYTES: usize = 2 * KIB;
/// A line that a program keeps drawing anew is shown live no more often than this.
pub const REDRAW_GAP: Duration = Duration::from_secs(1);
/// The latest output is held until there is this much. A program can redraw at least half of it.
pub const SCREEN_BYTES: usize = 8 * KIB;
/// The furthest that an escape sequence moves the cursor.
pub const SCREEN_COLUMNS: usize = 256;
/// One read of a tool's output. Each of its copies holds as much.
pub const READ_CHUNK_BYTES: usize = 4 * KIB;
/// What waits in memory for the file that gets a tool's whole output.
pub const WHOLE_OUTPUT_WAITING_BYTES: usize = 2 * READ_CHUNK_BYTES;
/// Linux lets a program grow its pipe to this, so no more can be waiting after its death.
pub const PIPE_BYTES_MAX: usize = 1024 * KIB;
/// A command's arguments together. Linux refuses a single one of twice this.
pub const ARGV_BYTES_MAX: usize = 64 * KIB;
/// The arguments of any call that a person is asked about, and is shown in full: some 64,000 tokens.
pub const SHOWN_ARGUMENTS_BYTES_MAX: usize = 256 * KIB;
/// Linux's limit.
pub const PATH_BYTES_MAX: usize = 4 * KIB;

/// From SIGTERM to SIGKILL: time to park an instrument, while a person waits for the stop.
pub const TERMINATE_GRACE: Duration = Duration::from_secs(3);
/// How often, within that time, it is checked whether everything has ended.
pub const TERMINATE_CHECK: Duration = Duration::from_millis(20);
/// How long a command's children may go on printing after it has exited.
pub const LINGER: Duration = Duration::from_secs(1);
/// A process stuck in a driver outlasts SIGKILL; its turn does not wait for it.
pub const REAP_WAIT: Duration = Duration::from_secs(5);
/// Nobody can stop a cleanup, so it must end by itself.
pub const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);
/// Paths in one command line that are looked at, for devices and for scripts.
pub const PATHS_MAX: usize = 256;
/// A larger program is known by its size and its time, not by a hash.
pub const FINGERPRINTED_BYTES_MAX: u64 = 1024 * KIB as u64;
/// How much of a failed program's words goes into a message about it.
pub const EXCERPT_CHARS_MAX: usize = 500;

/// Names read from the store at once.
pub const LIST_BATCH_MAX: usize = 64;
/// The same for a thread's files. Each batch reads all of the folder.
pub const FILE_BATCH_MAX: usize = 1024;
/// Threads whose attachments are known to be in place, so that a call need not look at each.
pub const FETCHED_THREADS_MAX: usize = 16;

// Fisk's limits on questions, which pages written for it rely on.
pub const QUESTION_CHARS_MAX: usize = 500;
pub const OPTIONS_MAX: usize = 25;

// Fisk's limits on an application's description of itself.
pub const INTROSPECTION_TIMEOUT: Duration = Duration::from_secs(30);
pub const INTROSPECTION_BYTES_MAX: u64 = 16 * 1024 * KIB as u64;

/// One `read_file` result: about 8,000 tokens. The model can ask for the next piece.
pub const READ_FILE_BYTES_MAX: usize = 32 * KIB;
/// Entries in one `list_files` result; with the longest names they fill a result.
pub const LISTED_FILES_MAX: usize = 200;

// Fisk's limits on memories, here for each account.
pub const MEMORIES_MAX: usize = 1024;
pub const MEMORY_KEY_BYTES_MAX: usize = 200;
pub const MEMORY_DESCRIPTION_CHARS_MAX: usize = 500;
pub const MEMORY_CONTENT_BYTES_MAX: usize = 64 * KIB;
/// The index goes into every request; the memories past it are found with `memory_list`.
pub const MEMORY_INDEX_BYTES_MAX: usize = 8 * KIB;
