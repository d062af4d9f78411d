//! Limits of MCP: first as a client of servers, then as a server.

use std::time::Duration;

use super::{KIB, MIB};

/// One message in either direction. It is held while it is read.
pub const MESSAGE_BYTES_MAX: usize = MIB;
/// What is kept of each end of a longer one, to find the request that it answers.
pub const MESSAGE_END_BYTES: usize = 128;
/// Messages that wait for a child server to read them; further senders wait their turn.
pub const UNSENT_MAX: usize = 8;
/// The end of what a child server printed on stderr, which explains its death.
pub const STDERR_KEPT_BYTES: usize = 600;
/// What is read of an HTTP refusal.
pub const REFUSAL_BYTES_MAX: usize = 4 * KIB;
/// A failure as a note or a result gives it.
pub const CAUSE_BYTES_MAX: usize = 800;

/// Tools offered from one server. OpenAI takes no more in all.
pub const TOOLS_MAX: usize = 128;
/// Their definitions as JSON, which stay in memory and go with every model call.
pub const DEFINITIONS_BYTES_MAX: usize = 256 * KIB;
/// Pages of one list of tools. Only a server whose cursor never ends gets here.
pub const PAGES_MAX: usize = 64;
/// Reasons for leaving tools out that the card gives for one server.
pub const NOTES_MAX: usize = 8;
/// Images and other files saved from one result.
pub const RESULT_FILES_MAX: usize = 8;

/// Start-up waits this long for servers. Slower ones join when they are ready.
pub const START_WAIT: Duration = Duration::from_secs(5);
/// The wait before a server is tried again doubles from the first to the last.
pub const RETRY_WAIT_FIRST: Duration = Duration::from_secs(1);
pub const RETRY_WAIT_MAX: Duration = Duration::from_secs(30);
/// An HTTP server cannot be seen to die or change, so its tools are listed this often.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// A server that keeps announcing changes is asked no more often than this.
pub const CHECK_GAP: Duration = Duration::from_millis(250);
/// The wait before a stream is taken up again, if the server names none, and the least.
pub const RESUME_WAIT: Duration = Duration::from_secs(1);
pub const RESUME_WAIT_MIN: Duration = Duration::from_millis(50);
/// Failed attempts in a row. A server may itself end the stream any number of times in a call.
pub const RESUME_FAILURES_MAX: u32 = 3;
/// For what only tidies up: a cancellation, a session's end, or a dead server's last words.
pub const COURTESY_WAIT: Duration = Duration::from_secs(2);

/// A call is answered by then, ended or not: clients give up after 60 s.
pub const CALL_WAIT_MAX: Duration = Duration::from_secs(45);
pub const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A closed stream cancels its call, unless the client has sent that again within this.
pub const REISSUE_GRACE: Duration = Duration::from_secs(2);
/// How long a client may keep the list of tools, which changes with the configuration.
pub const LIST_CACHED_FOR: Duration = Duration::from_secs(30);
/// Requests that `bothy mcp` has under way, and how long it waits for the box.
pub const RELAYED_MAX: usize = 32;
pub const RELAY_WAIT_MAX: Duration = Duration::from_secs(55);

const _: () = assert!(CALL_WAIT_MAX.as_secs() < RELAY_WAIT_MAX.as_secs());
