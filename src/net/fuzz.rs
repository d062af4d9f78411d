//! What holds for any stream of events and any address.

use super::Url;
use super::sse::{Parser, TooLong};

const DATA_BYTES_MAX: usize = 200;

/// The events do not depend on where the stream is cut, and none passes the limit.
pub fn sse(input: &[u8]) {
    let events = |step| {
        let (mut parser, mut events) = (Parser::new(DATA_BYTES_MAX), Vec::new());
        for mut piece in input.chunks(step) {
            while let Some(event) = parser.next(&mut piece)? {
                assert!(event.data.len() <= DATA_BYTES_MAX && !event.data.contains(&b'\r'));
                events.push([event.name.to_vec(), event.data.to_vec()]);
            }
        }
        events.extend(parser.unfinished().map(|last| [last.name.to_vec(), last.data.to_vec()]));
        Ok::<_, TooLong>((events, parser.bookmark))
    };
    let whole = events(usize::MAX);
    assert_eq!(events(1), whole);
    assert_eq!(events(7), whole);
}

/// An address and, on the next line, a redirect. It is never followed to another server.
pub fn url(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (address, location) = text.split_once('\n').unwrap_or((&text, "/"));
    let Ok(url) = Url::parse(address) else { return };
    let server = |url: &Url| (url.secure, url.host.clone(), url.port);
    let scheme = if url.secure { "https" } else { "http" };
    // The empty fragment keeps a path's last character, which may be a Unicode space, from `trim`.
    let again = format!("{scheme}://{}{}#", url.authority(), url.target());
    assert!(Url::parse(&again) == Ok(url.clone()));
    assert!(url.target().starts_with('/'));
    assert!(url.redirected(location.trim()).is_none_or(|to| server(&to) == server(&url)));
}
