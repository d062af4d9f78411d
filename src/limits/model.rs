//! Limits of the HTTP client and of model calls.

use std::time::Duration;

use super::{KIB, MIB, TEXT_BYTES_MAX, TURNS_MAX};

/// To resolve a name, connect and finish TLS, over a poor link.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one address has to itself before the next is tried beside it (RFC 8305).
pub const CONNECT_HEAD_START: Duration = Duration::from_millis(250);
/// A lookup blocks one of the few disk threads, so a dead resolver must not get them all.
pub const LOOKUPS_MAX: usize = 2;
/// To learn whether a name is local. A network's own names resolve at once, while behind a
/// mandatory proxy public ones may never.
pub const LOCAL_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// A name whose lookup took longer is taken as not local for this long, without another.
pub const UNRESOLVED_KEPT: Duration = Duration::from_secs(60);
pub const UNRESOLVED_NAMES_MAX: usize = 16;
/// For a `.local` name: long enough to ask three times, as Wi-Fi loses multicast packets.
pub const MULTICAST_TIMEOUT: Duration = Duration::from_secs(4);
/// A host's IPv4 address may come in a packet of its own, this much after its IPv6 one.
pub const MULTICAST_IPV4_WAIT: Duration = Duration::from_millis(150);
/// Connections kept open to one server between requests: one for each turn.
pub const IDLE_CONNECTIONS_MAX: usize = TURNS_MAX;
/// Less than the minute after which proxies and firewalls commonly forget an idle connection.
pub const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait, in the background, for a body to end after its last event.
pub const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// Each of a connection's buffers, and so also a response's headers.
pub const CLIENT_BUFFER_BYTES: usize = 16 * KIB;
/// TLS sessions kept for resumption. rustls keeps none for a figure under 16.
pub const CLIENT_SESSIONS_MAX: usize = 16;
/// An event's id, which goes back in a header. A longer one is passed over.
pub const EVENT_ID_BYTES_MAX: usize = KIB;
/// An event's buffer is given back once it has grown past this.
pub const EVENT_KEPT_BYTES: usize = 16 * KIB;

/// One event of a reply, or a reply that is not streamed. It is held while it is read, and has
/// room for the largest call, escaped, since some servers send a call in one piece.
pub const MODEL_EVENT_BYTES_MAX: usize = 4 * TEXT_BYTES_MAX;
/// One reply on the wire, where a token takes some 250 bytes. Only a server that never stops
/// gets here.
pub const REPLY_BYTES_MAX: u64 = 512 * MIB as u64;
/// Decoded text is handed on in pieces of about this size.
pub const REPLY_PIECE_BYTES: usize = 4 * KIB;
/// A signature or other block that must go back as it came. A longer one is dropped.
pub const OPAQUE_BYTES_MAX: usize = 256 * KIB;
/// A call's id or name, as the model sent it. Real ones are under 100.
pub const CALL_LABEL_BYTES_MAX: usize = 256;
/// Keep-alives alone hold a call open for this many times `call_timeout`.
pub const KEEP_ALIVE_TIMEOUTS_MAX: u32 = 5;
/// The wait for usage, which follows the stop reason at once if it comes at all.
pub const AFTER_STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// A request up to this size is written once and kept. A longer one is counted, then written again.
pub const REQUEST_KEPT_BYTES: u64 = 16 * KIB as u64;

/// How long a server may be silent, unless the owner says.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The same on the local network. A Pi takes minutes to load a model and read a prompt, and Ollama
/// sends nothing while the model writes a call.
pub const LOCAL_CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// One reply, unless the owner says.
pub const OUTPUT_TOKENS: u32 = 8192;
pub const OUTPUT_TOKENS_THINKING: u32 = 16_384;
/// For hosted models that think unasked, since the thinking counts against the limit.
pub const OUTPUT_TOKENS_LARGE: u32 = 32_000;

/// English takes about four and a half bytes a token. A count that implies more than this cannot
/// cover all that was sent.
pub const BYTES_PER_TOKEN_MAX: u64 = 6;
/// The system prompt alone takes more, so a lower count is a placeholder or leaves out a cache.
pub const INPUT_TOKENS_CREDIBLE_MIN: u64 = 48;
/// A request with no more than this beside its system prompt and tools is mostly those.
pub const FIRST_PROMPT_BYTES_MAX: u64 = KIB as u64;

/// As the providers' own clients do.
pub const RETRIES_MAX: u32 = 2;
pub const RETRY_WAIT_FIRST: Duration = Duration::from_millis(500);
/// Asked to wait longer, a turn fails at once instead of holding its slot.
pub const RETRY_WAIT_MAX: Duration = Duration::from_secs(60);
/// What is read of a refusal, and what is quoted from it.
pub const ERROR_BODY_BYTES_MAX: usize = 16 * KIB;
pub const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(3);
pub const ERROR_MESSAGE_BYTES_MAX: usize = 600;

/// The file that makes Anthropic's 5 MiB of base64.
pub const IMAGE_BYTES_MAX: u64 = 5 * MIB as u64 / 4 * 3;
/// The newest images of a thread that are sent. Past 20, Anthropic takes only small ones.
pub const IMAGES_MAX: usize = 20;
/// Their sum, which as base64 leaves room for text in a request of 32 MB.
pub const IMAGES_BYTES_MAX: u64 = 18 * MIB as u64;
/// What is encoded at a time: whole groups of three bytes.
pub const IMAGE_PIECE_BYTES: usize = 12 * KIB;
const _: () = assert!(IMAGE_PIECE_BYTES.is_multiple_of(3));
/// Refused images that are remembered. A forgotten one costs one more refusal.
pub const IMAGES_REFUSED_MAX: usize = 256;

/// A turn waits this long to learn what its server is, and the context window.
pub const SURVEY_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that took longer is left alone this long.
pub const SURVEY_RETRY_WAIT: Duration = Duration::from_secs(60);
pub const MODEL_LIST_TIMEOUT: Duration = Duration::from_secs(15);
/// OpenRouter lists some hundreds of models in about 1 MB. The list is spooled.
pub const MODEL_LIST_BYTES_MAX: u64 = 16 * MIB as u64;
pub const MODELS_MAX: usize = 2000;
/// The Box page waits this long to hear whether the server is there.
pub const REACH_TIMEOUT: Duration = Duration::from_secs(3);
/// Room for a model that thinks before it calls.
pub const PROBE_OUTPUT_TOKENS: u32 = 2048;
