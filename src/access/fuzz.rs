//! What holds for any secrets and any output.

use memchr::memmem::find;

use super::Redactor;
use crate::limits::access::REDACTED_BYTES_MIN;

const MARK: &str = "[REDACTED-SECRET]";

/// Secrets on the first line, between commas. None is left, wherever the input is cut.
pub fn redact(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let secrets = text.lines().next().unwrap_or_default().split(',').take(4);
    let redactor = Redactor::new(secrets.clone());
    let whole = redactor.redact(&text);
    for secret in secrets.map(str::trim).filter(|secret| secret.len() >= REDACTED_BYTES_MIN) {
        assert!(whole.split(MARK).all(|kept| !kept.contains(secret)));
    }
    let mut rest = text.as_bytes();
    for kept in whole.split(MARK) {
        rest = &rest[find(rest, kept.as_bytes()).expect("nothing is made up") + kept.len()..];
    }

    let mut stream = redactor.stream();
    let mut streamed = |bytes: &[u8], step| {
        let mut out = Vec::<u8>::new();
        bytes.chunks(step).for_each(|piece| out.extend(stream.push(piece)));
        [&out[..], stream.finish()].concat()
    };
    assert_eq!(streamed(text.as_bytes(), 1), whole.as_bytes());
    assert_eq!(streamed(input, 7), streamed(input, usize::MAX));
}
