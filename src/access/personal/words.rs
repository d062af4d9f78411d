//! E-mail addresses, access tokens and private keys. Each function gives the length of what starts
//! exactly where its text does.

use super::{Kind, is_word_character, run_of};

/// What follows the last dot in `pi@raspberrypi.local`, `getty@tty1.service` or `od@600nm.csv`.
const NOT_DOMAINS: &str = "local lan internal localdomain service socket timer target mount slice \
    csv tsv txt json yaml log dat png jpg jpeg tif tiff svg pdf xlsx";

/// A prefix, the least length of what follows, and the punctuation that this may hold.
const TOKENS: [(&str, usize, &str); 21] = [
    ("sk-ant-", 24, "-_"),
    ("sk-proj-", 24, "-_"),
    ("sk-svcacct-", 24, "-_"),
    ("sk-or-v1-", 24, ""),
    ("sk-", 32, ""),
    ("sk_live_", 20, ""),
    ("rk_live_", 20, ""),
    ("ghp_", 30, ""),
    ("gho_", 30, ""),
    ("ghu_", 30, ""),
    ("ghs_", 30, ""),
    ("github_pat_", 30, "_"),
    ("glpat-", 20, "-_"),
    ("xoxb-", 20, "-"),
    ("xoxp-", 20, "-"),
    ("AIzaSy", 33, "-_"),
    ("hf_", 30, ""),
    ("npm_", 30, ""),
    ("pypi-AgE", 40, "-_"),
    ("bothy_", 48, ""),
    ("AGE-SECRET-KEY-1", 58, ""),
];

pub fn email(text: &str) -> Option<usize> {
    const LOCAL_BYTES_MAX: usize = 64;
    let start = &text[..text.floor_char_boundary(LOCAL_BYTES_MAX)];
    let local =
        run_of(start, |c| is_word_character(c) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\''));
    let rest = text[local..].strip_prefix('@')?;
    let domain = &rest[..run_of(rest, |c| is_word_character(c) || c == '.' || c == '-')];
    let domain = domain.split("..").next()?.trim_end_matches(['.', '-']);
    let (name, ending) = domain.rsplit_once('.')?;
    let is_domain = name.starts_with(is_word_character)
        && ending.chars().count() >= 2
        && ending.chars().all(char::is_alphabetic)
        && !NOT_DOMAINS.split(' ').any(|other| other.eq_ignore_ascii_case(ending));
    (is_domain && &text[..local] != "git").then_some(local + 1 + domain.len())
}

fn is_token_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

pub fn token(text: &str) -> Option<usize> {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let prefixed = TOKENS.iter().find_map(|(prefix, least, punctuation)| {
        let rest = text.strip_prefix(prefix)?;
        let bytes = run_of(rest, |c| c.is_ascii_alphanumeric() || punctuation.contains(c));
        (bytes >= *least).then_some(prefix.len() + bytes)
    });
    prefixed.or_else(|| aws_key(text))
}

/// It needs a digit, since twenty capitals that start so may be a peptide.
fn aws_key(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("AKIA").or_else(|| text.strip_prefix("ASIA"))?;
    let id = &rest[..run_of(rest, is_word_character)];
    let is_key = id.len() == 16
        && id.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        && id.bytes().any(|byte| byte.is_ascii_digit());
    is_key.then_some(20)
}

/// `-----BEGIN RSA PRIVATE KEY-----` and its like.
pub fn key_heading(text: &str) -> Option<usize> {
    key_border(text, "-----BEGIN ")
}

fn key_border(text: &str, start: &str) -> Option<usize> {
    let rest = text.strip_prefix(start)?;
    let (label, rest) = rest.split_at(run_of(rest, |c| c.is_ascii_uppercase() || c == ' '));
    let is_border = label.contains("PRIVATE KEY") && rest.starts_with("-----");
    is_border.then_some(start.len() + label.len() + "-----".len())
}

/// How much more of `text` belongs to an open key or token, and whether still more may follow.
pub fn continuation(kind: Kind, text: &str) -> (usize, bool) {
    if kind == Kind::Token {
        let bytes = run_of(text, is_token_character);
        return (bytes, bytes > 0);
    }
    let line = without_breaks(text);
    let gap = text.len() - line.len();
    if let Some(bytes) = key_border(line, "-----END ") {
        return (gap + bytes, false);
    }
    // A key that was cut off has no last line, and must not take what follows it along.
    key_line(line).map_or((0, false), |bytes| (gap + bytes, true))
}

/// After any white space, as it is or escaped for JSON once or twice.
fn without_breaks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        match ["\\n", "\\r", "\\t", "\\\\n", "\\\\r"].iter().find_map(|it| text.strip_prefix(it)) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

fn key_line(text: &str) -> Option<usize> {
    /// No word is this long.
    const CERTAIN_BYTES: usize = 24;
    if ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"].iter().any(|it| text.starts_with(it)) {
        return Some(run_of(text, |c| !c.is_control() && c != '\\' && c != '"'));
    }
    let base64 = |text| run_of(text, |c| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '='));
    let bytes = base64(text);
    let rest = without_breaks(&text[bytes..]);
    // OpenPGP puts a checksum before its last line.
    let is_last = rest.starts_with("-----END ") || rest.starts_with('=') && base64(rest) == 5;
    (bytes >= CERTAIN_BYTES || bytes > 0 && is_last).then_some(bytes)
}
