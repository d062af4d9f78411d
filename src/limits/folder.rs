//! Limits of the lab folder, and of reading and searching documents.

use std::time::Duration;

use super::{KIB, MIB};

/// Scanned manuals pass the 25 MiB of an attachment.
pub const FOLDER_FILE_BYTES_MAX: u64 = 256 * MIB as u64;
/// Files in the lab folder, and files that one search looks at in a thread's.
pub const FOLDER_FILES_MAX: usize = 10_000;
/// What file systems allow.
pub const NAME_BYTES_MAX: usize = 255;
/// Escaped, a path still fits a NATS subject.
pub const FOLDER_PATH_BYTES_MAX: usize = 512;
pub const FOLDER_DEPTH_MAX: usize = 16;
/// Entries in one page of `GET /api/folder`.
pub const LISTING_ENTRIES_MAX: usize = 200;
/// What the agent writes to the lab folder in one call, all of which a person is shown.
pub const AGENT_WRITE_BYTES_MAX: usize = 64 * KIB;

/// On JetStream, how often a box looks for what the others have changed,
pub const MIRROR_INTERVAL: Duration = Duration::from_secs(2);
/// and how long a reader waits for that to be copied.
pub const MIRROR_WAIT_MAX: Duration = Duration::from_secs(5);
/// Uploads come in bursts, which then share one pass of the indexer.
pub const INDEX_PAUSE: Duration = Duration::from_millis(300);
/// The indexer reports back after this, so that consoles show its progress.
pub const INDEX_PASS: Duration = Duration::from_secs(20);

/// One document's text: some 10,000 pages.
pub const DOCUMENT_TEXT_BYTES_MAX: usize = 32 * MIB;
/// Pages or sheets. With the text's limit, it keeps a passage's number within 20 bits.
pub const DOCUMENT_PAGES_MAX: usize = 100_000;
/// A converter's heap.
pub const CONVERTER_MEMORY_BYTES_MAX: u64 = 256 * MIB as u64;
pub const CONVERTER_CPU_MAX: Duration = Duration::from_secs(120);
/// Elapsed time, for a converter that hangs or gets no CPU.
pub const CONVERTER_WAIT_MAX: Duration = Duration::from_secs(300);
/// What is kept of a converter's complaints.
pub const COMPLAINTS_BYTES_MAX: usize = 4 * KIB;

/// Children that read or search at once, beside the indexer.
pub const WORKERS_MAX: usize = 2;
/// How long a read or a search waits for one of those children.
pub const WORKER_QUEUE_WAIT_MAX: Duration = Duration::from_secs(60);
pub const WORKER_WAIT_MAX: Duration = Duration::from_secs(CONVERTER_WAIT_MAX.as_secs() + 120);
/// A piece of a document, even if JSON escapes all of it.
pub const WORKER_REPLY_BYTES_MAX: u64 = 256 * KIB as u64;

/// After this, a search starts on no further document that is not indexed yet, and names them.
pub const SEARCH_INDEXING_MAX: Duration = Duration::from_secs(10);
pub const QUERY_BYTES_MAX: usize = KIB;
pub const QUERY_TERMS_MAX: usize = 32;
/// What is ranked as one: about a page.
pub const PASSAGE_BYTES_MAX: usize = 3 * KIB;
/// The best passages by the index, which are then read and ranked again.
pub const CANDIDATES_MAX: usize = 200;
/// With their excerpts, about 1,000 tokens.
pub const RESULTS_MAX: usize = 8;
pub const RESULTS_PER_FILE_MAX: usize = 3;
pub const EXCERPT_BYTES: usize = 400;
/// Files that a search names as not searched. The rest are counted.
pub const SKIPPED_NAMED_MAX: usize = 5;

const _: () =
    assert!(DOCUMENT_PAGES_MAX + 2 * DOCUMENT_TEXT_BYTES_MAX / PASSAGE_BYTES_MAX < 1 << 20);
