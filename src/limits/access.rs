//! Limits of accounts, logins, secrets and the audit log.

use std::time::Duration;

use super::{KIB, VALUE_BYTES_MAX};

const MINUTE: Duration = Duration::from_secs(60);

/// A user's or a token's name.
pub const NAME_CHARS_MAX: usize = 64;
/// A setup code.
pub const SETUP_CODE_BYTES_MAX: usize = 64;
/// Each list is read as one value with every request.
pub const USERS_MAX: usize = 128;
pub const TOKENS_MAX: usize = 256;
/// Removed users whose names are kept. The chats of others can still be deleted.
pub const REMOVED_USERS_MAX: usize = 256;
/// Devices of one user. One more logs the oldest out.
pub const LOGINS_MAX: usize = 32;
/// As long as Iris's cookie lasts.
pub const LOGIN_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How soon an open stream notices that another process revoked its credential.
pub const REVOCATION_CHECK: Duration = Duration::from_secs(2);

pub const PASSWORD_CHARS_MIN: usize = 8;
pub const PASSWORD_BYTES_MAX: usize = KIB;
/// OWASP's least for bcrypt. Each step more doubles the wait on a small board.
pub const PASSWORD_COST: u32 = 10;
/// Passwords are checked one at a time, and a check waits this long for its turn. A class that
/// signs in at once must fit, on a board that takes half a second for each.
pub const PASSWORD_WAIT_MAX: Duration = Duration::from_secs(30);
/// One address gets this many wrong guesses at once,
pub const GUESSES_AT_ONCE: u32 = 10;
/// and then one for each such pause.
pub const GUESS_PAUSE: Duration = Duration::from_secs(5);
/// Addresses remembered. One more replaces the one that is closest to being forgiven.
pub const GUESSERS_MAX: usize = 256;

/// The audit log's head is full from here on. It is rewritten with each entry, so it should fit
/// one block of the card.
pub const AUDIT_HEAD_BYTES: usize = 3 * KIB;
/// A page is full from here on. A reader holds one of each series.
pub const AUDIT_PAGE_BYTES: usize = 64 * KIB;
/// The start and the end of 200,000 runs.
pub const AUDIT_ACTIONS_KEPT: u64 = 400_000;
/// Some 40,000 entries: two weeks of a poll each minute.
pub const AUDIT_READ_PAGES: u64 = 128;
/// Some 20,000 entries.
pub const AUDIT_FAILED_LOGIN_PAGES: u64 = 32;
/// Holds 64 KiB of arguments and a program's name, even if JSON escapes all of it.
pub const AUDIT_DETAIL_JSON_BYTES_MAX: usize = 400 * KIB;
/// Entries that wait in memory while the store fails. Past it, they go to the system's log.
pub const AUDIT_BACKLOG_BYTES_MAX: usize = 128 * KIB;
const _: () = assert!(
    AUDIT_PAGE_BYTES + AUDIT_HEAD_BYTES + AUDIT_DETAIL_JSON_BYTES_MAX + 16 * KIB <= VALUE_BYTES_MAX
);
/// How soon entries that could not be written are tried again.
pub const AUDIT_RETRY_PAUSE: Duration = Duration::from_secs(10);
pub const AUDIT_LISTING_DEFAULT: u64 = 50;
pub const AUDIT_LISTING_MAX: u64 = 200;

pub const SECRETS_MAX: usize = 128;
/// Iris's limit for one value.
pub const SECRET_CHARS_MAX: usize = 65_536;
/// All values together: a running turn holds them, to redact them.
pub const SECRETS_BYTES_MAX: usize = 256 * KIB;
/// As in Iris. A shorter value would match readings and ordinary words, so it is looked for only
/// in what comes from the tools that are given it.
pub const REDACTED_BYTES_MIN: usize = 8;
/// Shorter hex or base64 would match by chance even there.
pub const REDACTED_ENCODED_BYTES_MIN: usize = 6;
/// What is redacted before other tasks get their turn.
pub const REDACTED_PIECE_BYTES: usize = 16 * KIB;
/// Longer values, such as key files, are only looked for as they are and in JSON.
pub const REDACTED_ENCODED_BYTES_MAX: usize = KIB;
/// Drop links that are open at once, and Iris's lifetimes for one.
pub const DROPS_MAX: usize = 64;
pub const DROP_LIFE: Duration = MINUTE.saturating_mul(15);
pub const DROP_LIFE_MIN: Duration = MINUTE;
pub const DROP_LIFE_MAX: Duration = MINUTE.saturating_mul(24 * 60);

/// How long a stop waits for the store to say who asks, when that was known before.
pub const STOP_IDENTIFY_WAIT_MAX: Duration = Duration::from_millis(250);
/// Credentials that are remembered for that.
pub const RECENT_CREDENTIALS_MAX: usize = 64;

/// Values of `identity` under which an account's threads are looked for. Beyond these, a thread
/// is still listed, and opens by its session id.
pub const IDENTITIES_MAX: usize = 32;
/// What the search for personal data sees at one step. The longest address fits.
pub const PERSONAL_LOOK_AHEAD_BYTES: usize = 512;
/// Enough to see whether a reading stands before a number.
pub const PERSONAL_LOOK_BEHIND_BYTES: usize = 16;
