//! Every limit, with its unit and its reason. Those of one area stand in `limits/`.

use std::time::Duration;

pub mod access;
pub mod appliance;
pub mod config;
pub mod file;
pub mod folder;
pub mod instruments;
pub mod lab;
pub mod listener;
pub mod mcp;
pub mod model;
pub mod nats;
pub mod peers;
pub mod runs;
pub mod tls;
pub mod tools;
pub mod web;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Turns at once, over all protocols. One more gets 503.
pub const TURNS_MAX: usize = 5;
/// Further slots that only `/NAME` may take, so that five chats keep nobody from closing a valve.
pub const DIRECT_TURNS_MAX: usize = 2;
/// Stock clients resend the whole history, attachments included, with every prompt.
pub const REQUEST_BYTES_MAX: u64 = 64 * MIB as u64;
pub const JSON_DEPTH_MAX: u32 = 64;
/// Names and values in JSON that is read as a tree: a form, or a tool's arguments. Each may take
/// some 200 bytes there.
pub const JSON_VALUES_MAX: usize = 4096;
/// One prompt's text, or one call's arguments.
pub const TEXT_BYTES_MAX: usize = MIB;
pub const FILE_BYTES_MAX: u64 = 25 * MIB as u64;
pub const CALLS_PER_REPLY_MAX: usize = 64;
/// Below this much free disk nothing new is taken, so that running turns can still end.
pub const DISK_FREE_BYTES_MIN: u64 = 32 * MIB as u64;
/// Set aside for when something else fills the disk. Half of it holds thousands of audit entries.
pub const RESERVE_BYTES: u64 = 4 * MIB as u64;
/// Freed beside a write's own bytes, for its folder and the file system's records.
pub const RESERVE_SLACK_BYTES: u64 = 32 * KIB as u64;
/// Another program may take the freed space first.
pub const RESERVE_ATTEMPTS_MAX: usize = 3;
/// A value that grows past this, as the audit log's pages do, gets only half of the reserve.
pub const RESERVE_SMALL_VALUE_BYTES: usize = 16 * KIB;

/// Threads for disk work. A sync holds one, so a slow card must not hold them all.
pub const DISK_THREADS_MAX: usize = TURNS_MAX + 1;
/// A small read that has waited this long for one of them gets a thread of its own,
pub const DISK_THREAD_WAIT_MAX: Duration = Duration::from_millis(50);
/// of which there are this many.
pub const SPARE_DISK_THREADS_MAX: usize = 1;
pub const DISK_THREAD_IDLE_MAX: Duration = Duration::from_secs(10);
/// At shutdown, how long readers get once the last turn has ended.
pub const READERS_DRAIN_WAIT_MAX: Duration = Duration::from_secs(5);

/// A streamed body is handed to the peer once this much of it waits. It is just under a full live
/// tail, so that each of a slow reader's buffers holds one part of a reply.
pub const BODY_WAITING_BYTES: usize = LIVE_TAIL_BYTES - 64;
/// What is read from a file, or sent as one fragment, at a time.
pub const BODY_CHUNK_BYTES: usize = 8 * KIB;
/// Proxies and phones drop a connection that is silent for long.
pub const HEARTBEAT: Duration = Duration::from_secs(15);

/// Small enough for any back end, and for a reader to hold one.
pub const RECORD_BYTES_MAX: usize = 16 * KIB;
/// Longer text goes into parts, so that a record with several fields still fits.
pub const INLINE_BYTES_MAX: usize = KIB;
/// One part's text, as JSON.
pub const PART_BYTES_MAX: usize = RECORD_BYTES_MAX - 128;

/// A request body or a call's arguments stay in memory up to here, then go to a file.
pub const SPOOL_MEMORY_BYTES: usize = 64 * KIB;
pub const COPY_CHUNK_BYTES: usize = 32 * KIB;
/// One stored value: a 64 KiB memory or secret, even if JSON escapes all of it.
pub const VALUE_BYTES_MAX: usize = 512 * KIB;
/// A value that changed under a writer this often in a row is given up on.
pub const SWAP_ATTEMPTS_MAX: usize = 64;
/// With its prefix, a stored name stays under the 255 bytes that file systems allow.
pub const FILE_NAME_BYTES_MAX: usize = 160;

/// What one reader holds of a log, give or take a record.
pub const READ_BATCH_BYTES: usize = 8 * KIB;
/// How much of a log one trip to a disk thread may pass over, so that others get their turn.
pub const SCAN_BATCH_BYTES: u64 = MIB as u64;
/// sled treats this as a wish; the table stays small because it holds no record bodies.
pub const SLED_CACHE_BYTES: u64 = 256 * KIB as u64;
/// sled holds two of these in memory. A page over a quarter of one would go to a file of its own.
pub const SLED_SEGMENT_BYTES: usize = 128 * KIB;
/// Each row keeps some 10 KiB of pages in memory until sled is opened again. That writes about
/// 10 bytes a thread, so it should not come with every page of a listing.
pub const SLED_ROWS_TOUCHED_MAX: usize = 128;
pub const SLED_CLOSE_WAIT_MAX: Duration = Duration::from_secs(5);
pub const SLED_CLOSE_PAUSE: Duration = Duration::from_millis(1);
/// Threads looked at together after a crash.
pub const ABANDONED_BATCH_MAX: usize = 64;
/// Records that a copy of a thread appends at once. They fit one NATS message.
pub const COPY_RECORDS_MAX: usize = 16;
/// Chats that are being handed over at once. Each may hold a disk thread; one more gets 503.
pub const HANDOVERS_MAX: usize = 2;
/// A handover appends once it holds this much text, or [`COPY_RECORDS_MAX`] records.
pub const HANDOVER_BATCH_BYTES: usize = 32 * KIB;
/// Files and folders in the working folder of a chat that is handed over.
pub const HANDOVER_ENTRIES_MAX: usize = 10_000;
/// Signals that wait for one claim's holder; further senders wait their turn.
pub const SIGNALS_MAX: usize = 4;

/// Streamed text waits in its slot's buffer until there is this much of it,
pub const LIVE_TAIL_BYTES: usize = 4 * KIB;
/// or it has waited this long. Then it goes to the log, unsynced.
pub const LIVE_TAIL_AGE: Duration = Duration::from_millis(250);
/// Changes between text, reasoning and calls in one model message.
pub const BLOCKS_PER_REPLY_MAX: usize = 1024;
/// One model message. Far past any output limit; it stops a server that never ends.
pub const REPLY_BYTES_MAX: u64 = 64 * MIB as u64;
/// Files on one prompt or one result.
pub const FILES_PER_MESSAGE_MAX: usize = 16;
/// A thread, message or run id, or an idempotency key, as a client chooses it.
pub const ID_BYTES_MAX: usize = 256;
/// OpenAI's limit. A longer call id is replaced.
pub const CALL_ID_BYTES_MAX: usize = 40;
/// An error or a warning is cut here, so that it fits its record.
pub const ERROR_BYTES_MAX: usize = 2 * KIB;
/// Fisk's length for a title made from the first prompt.
pub const TITLE_CHARS: usize = 80;
pub const TITLE_CHARS_MAX: usize = 200;
/// Tools approved for always in one thread. Past it the oldest asks again.
pub const ALLOWED_MAX: usize = 32;
/// Questions of deleted threads whose ids are not given out again. Past it the oldest may be.
pub const WITHDRAWN_MAX: usize = 64;
/// Prompts that wait behind a running turn.
pub const QUEUE_MAX: usize = 5;
/// The text of one of them. It is passed whole to the turn's box, in one NATS message if need be.
pub const QUEUED_BYTES_MAX: usize = 128 * KIB;
/// How long a caller waits for its reply while a question blocks its message. The message stays.
pub const BEHIND_QUESTION_WAIT_MAX: Duration = Duration::from_secs(10 * 60);
/// How soon a follower of an idle thread notices a turn that another box began.
pub const FOLLOWER_CHECK: Duration = Duration::from_secs(2);
/// Turns that one observer may be behind by. It misses further ones, and the log says so.
pub const OBSERVED_RUNS_MAX: usize = 32;
pub const OBSERVED_TEXT_BYTES_MAX: usize = 64 * KIB;
/// How many turns back a repeated request is recognised.
pub const REPEAT_TURNS_MAX: usize = 8;
/// Edits and regenerations on the way to a thread's latest turn that reading follows.
pub const EDITS_MAX: usize = 4096;
/// Calls named to the model as having run in replaced turns; the rest are counted.
pub const REPLACED_CALLS_MAX: usize = 32;
pub const REPLACED_ARGUMENTS_BYTES_MAX: usize = 256;
/// How many turns back the prompt that is edited or regenerated is looked for.
pub const TURNS_BACK_MAX: usize = 10_000;
/// Enough of a prompt for its title, and to see whether it names a tool.
pub const PROMPT_START_BYTES: usize = 2 * KIB;
/// Pieces of a tool's output on their way to the live tail. The tool waits for more room.
pub const LIVE_OUTPUT_PIECES_MAX: usize = 2;
/// Stop requests that wait for one turn to end; further ones are answered at once.
pub const STOP_WAITERS_MAX: usize = 16;
/// Tries at a thread whose claim changes hands just then.
pub const CLAIM_ATTEMPTS_MAX: u32 = 20;
pub const CLAIM_RETRY_PAUSE: Duration = Duration::from_millis(25);
/// Message text that one search reads. Past it only titles match, and the reply says so.
pub const SEARCH_BYTES_MAX: u64 = 32 * MIB as u64;

/// Compaction starts at this share of the model's window.
pub const COMPACT_AT_PERCENT: u64 = 70;
/// The most recent messages that compaction leaves as they are, at most.
pub const COMPACT_KEEP_TOKENS_MAX: u64 = 20_000;
pub const COMPACT_KEEP_PERCENT: u64 = 10;
/// For a model whose window is unknown. A summarising call that overflows is halved,
pub const COMPACT_WINDOW_TOKENS_ASSUMED: u64 = 128_000;
/// down to this.
pub const COMPACT_CHUNK_BYTES_MIN: usize = KIB;
/// Summarising calls in one compaction. Each is kept, so the next compaction goes on from there.
pub const COMPACT_PASSES_MAX: usize = 64;
pub const SUMMARY_BYTES_MAX: usize = 16 * KIB;

/// What the turns' own buffers may take of the 8 MiB: a live tail, and a batch with its largest
/// record for each of the cursors that feed the model and the reader.
const TURN_BUFFERS_BYTES_MAX: usize = MIB;
const _: () = assert!(
    TURNS_MAX * (LIVE_TAIL_BYTES + SPOOL_MEMORY_BYTES + 4 * (READ_BATCH_BYTES + RECORD_BYTES_MAX))
        <= TURN_BUFFERS_BYTES_MAX
);
const _: () = assert!(LIVE_TAIL_BYTES <= PART_BYTES_MAX && 6 * ERROR_BYTES_MAX < RECORD_BYTES_MAX);
