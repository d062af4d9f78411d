//! The names of MCP's wire that bothy's client, its server and `bothy mcp` share.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The last revision with a handshake. Tools are called alike in the earlier ones.
pub const HANDSHAKE_VERSION: &str = "2025-11-25";
/// The first without one: each request says who asks.
pub const STATELESS_VERSION: &str = "2026-07-28";

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub const VERSION_HEADER: &str = "mcp-protocol-version";
pub const METHOD_HEADER: &str = "mcp-method";
pub const NAME_HEADER: &str = "mcp-name";

const ENCODED: &str = "=?base64?";

/// `text` as a header carries it.
pub fn header_for(text: &str) -> String {
    let is_printable = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    match is_printable && text.trim() == text && !text.starts_with(ENCODED) {
        true => text.to_owned(),
        false => encoded(text),
    }
}

pub fn is_header_for(header: &str, text: &str) -> bool {
    header == text || header == encoded(text)
}

fn encoded(text: &str) -> String {
    format!("{ENCODED}{}?=", STANDARD.encode(text))
}
