//! Limits of the configuration file.

use super::MIB;

/// Room for a long system prompt and hundreds of commands.
pub const FILE_BYTES_MAX: usize = MIB;
/// A `ca_file`, or a NATS context and each file it names. A system's bundle of roots is a quarter.
pub const NAMED_FILE_BYTES_MAX: usize = MIB;
/// The deepest key of bothy's own is six levels down.
pub const DEPTH_MAX: usize = 32;
/// Aliases can multiply a small file; this bounds the text that they expand to.
pub const EXPANDED_BYTES_MAX: usize = 2 * MIB;
/// Keys and values, aliases expanded. A command with three parameters has about 50.
pub const VALUES_MAX: usize = 32_768;
/// Keys under one key. Each is compared with those before it.
pub const KEYS_MAX: usize = 1024;
/// Longer than any use, and short enough that adding it to a clock cannot overflow.
pub const DURATION_SECONDS_MAX: f64 = 100.0 * 365.0 * 86_400.0;

/// The strictest provider's limit on a tool's name.
pub const TOOL_NAME_BYTES_MAX: usize = 64;

// Fisk's limits on the card, which pages written for it rely on.
pub const DISPLAY_NAME_BYTES_MAX: usize = 128;
pub const ICON_BYTES_MAX: usize = 16;
pub const ICON_URL_BYTES_MAX: usize = 512;
pub const PROMPTS_MAX: usize = 8;
pub const PROMPT_CHARS_MAX: usize = 256;
/// What the console may store as a model's name, and as the system prompt.
pub const MODEL_NAME_BYTES_MAX: usize = 256;
pub const SETTING_PROMPT_BYTES_MAX: usize = 48 * super::KIB;
