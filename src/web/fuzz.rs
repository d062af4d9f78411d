//! What holds for any body of a turn request, any header and any Markdown.

use std::io::{BufReader, Cursor};
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use hyper::Request;
use hyper::header::{self, HeaderValue};
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use tokio::io::AsyncReadExt;

use crate::limits::{JSON_DEPTH_MAX, SPOOL_MEMORY_BYTES};
use crate::store::Spool;
use crate::web::api::console;
use crate::web::fisk::threads::listing::{read_cursor, write_cursor};
use crate::web::fisk::turns::ReadRequest;
use crate::web::fisk::{agui, ai_sdk};
use crate::web::http::download::byte_range;
use crate::web::http::failure::Failure;
use crate::web::http::scan::{Scanner, Value};
use crate::web::http::{auth, guard};

pub use crate::web::mcp::fuzz::mcp_request;

/// The scanner agrees with serde_json, and neither protocol's reader panics or hangs.
pub fn request(input: &[u8]) {
    let input = &input[..input.len().min(SPOOL_MEMORY_BYTES / 2)];
    let json = str::from_utf8(input).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
    let json = json.unwrap_or_default().trim_start_matches([' ', '\t', '\r', '\n']);
    let is_valid = json.starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok();
    // A buffer so small cuts nearly every token.
    match Scanner::open(&mut BufReader::with_capacity(5, Cursor::new(input))) {
        Ok((mut scanner, root)) => {
            assert!(is_valid);
            serde_json::from_str(json)
                .iter()
                .for_each(|json| assert_same(&mut scanner, root, json));
        }
        Err(_) => assert!(!is_valid || json.matches(['[', '{']).count() > JSON_DEPTH_MAX as usize),
    }
    for read in [ai_sdk::request::read, agui::request::read] {
        _ = prompt_of(input, read).now_or_never().expect("a small body needs no disk");
    }
}

fn assert_same(scanner: &mut Scanner, value: Value, expected: &Json) {
    match expected {
        Json::Object(members) => {
            for (name, member) in members.iter().filter(|(name, _)| name.len() <= 20) {
                match scanner.fields(value, [name]).unwrap() {
                    [Some(found)] if !member.is_null() => assert_same(scanner, found, member),
                    [found] => assert!(found.is_none() && member.is_null()),
                }
            }
        }
        Json::Array(items) => {
            let mut items = items.iter();
            let visit = |scanner: &mut Scanner, item| {
                assert_same(scanner, item, items.next().unwrap());
                Ok(())
            };
            scanner.each(value, visit).unwrap();
            assert_eq!(items.next(), None);
        }
        Json::String(text) => assert_eq!(scanner.text(value, "").unwrap(), *text),
        scalar => {
            assert_eq!(scanner.optional(Some(value), "").unwrap().unwrap_or(Json::Null), *scalar)
        }
    }
}

/// The text of a body's prompt, and the content of its files.
async fn prompt_of(body: &[u8], read: ReadRequest) -> Result<(String, Vec<Vec<u8>>), Failure> {
    let folder: Arc<Path> = std::env::temp_dir().into();
    let mut spool = Spool::new(folder.clone());
    spool.write(body).await?;
    let scan = spool.read_with(move |reader| {
        Scanner::open(reader).and_then(|(mut scanner, root)| read(&mut scanner, root))
    });
    let Some(places) = scan.await??.prompt else { return Ok(Default::default()) };
    let Some(mut prompt) = places.read(spool, folder).await? else { return Ok(Default::default()) };
    let mut files = vec![Vec::new(); prompt.files.len()];
    for (file, bytes) in prompt.files.iter_mut().zip(&mut files) {
        file.content.read_to_end(bytes).await?;
    }
    Ok((prompt.text.start(usize::MAX).await?, files))
}

/// The input as each header that bothy reads itself, and as a listing's cursor.
pub fn header(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for bytes in [0, 1, 1000] {
        assert!(byte_range(&text, bytes).is_none_or(|range| range.end <= bytes));
    }
    let place = read_cursor(&text).unwrap_or((input.len() as u64, text.to_string()));
    assert_eq!(read_cursor(&write_cursor(&place)), Some(place));

    let Ok(value) = HeaderValue::from_bytes(input) else { return };
    let with = |name| {
        let request = Request::builder().header(header::HOST, "box.local");
        request.header(name, &value).body(()).unwrap()
    };
    let is_own = text.eq_ignore_ascii_case("https://box.local");
    assert!(is_own || !guard::is_own_origin(&with(header::ORIGIN)));
    if let Some(login) = auth::cookie(with(header::COOKIE).headers()) {
        assert!(!login.contains(';') && text.contains(&format!("{}={login}", auth::COOKIE)));
    }
    for name in [header::AUTHORIZATION, header::SEC_WEBSOCKET_PROTOCOL] {
        let is_bearer = text.to_ascii_lowercase().starts_with("bearer");
        assert!(is_bearer || auth::bearer(with(name).headers()).is_none());
    }
}

/// The tree is JSON, and its links lead only to the web or to mail.
pub fn markdown(input: &[u8]) {
    fn assert_safe(node: &Json) {
        let link = node[1]["href"].as_str().map(str::to_ascii_lowercase);
        let schemes = ["https://", "http://", "mailto:"];
        assert!(link.is_none_or(|link| schemes.iter().any(|scheme| link.starts_with(scheme))));
        node.as_array().into_iter().flatten().for_each(assert_safe);
    }
    let tree = console::markdown::blocks(&String::from_utf8_lossy(input));
    tree.inspect(|tree| assert_safe(&serde_json::from_str(tree).unwrap()));
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::limits::web::STRING_PIECE_BYTES;
    use crate::testing::{any_json, any_text, seeded, spelled};

    const PIECE: usize = STRING_PIECE_BYTES as usize;

    /// `part` is JSON text, so that a test chooses its spelling.
    fn posted(parts: &[String]) -> (String, Vec<Vec<u8>>) {
        let message = format!(r#"{{"role":"user","parts":[{}]}}"#, parts.join(","));
        let body = format!(r#"{{"id":"t","messages":[{message}]}}"#);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(prompt_of(body.as_bytes(), ai_sdk::request::read)).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn any_document_is_scanned_as_serde_reads_it(json in any_json()) {
            request(json!({"a": json}).to_string().as_bytes());
            request(format!("\u{feff} {:#}\r\n", json!({"a": json})).as_bytes());
        }

        #[test]
        fn texts_are_joined_and_trimmed_wherever_a_piece_ends(
            texts in vec(("[x ]", prop_oneof![Just(0), PIECE - 40..PIECE], any_text()), 0..6),
            style: u64,
        ) {
            let (mut parts, mut lines) = (Vec::new(), Vec::new());
            for (filler, count, text) in texts {
                let lead = filler.repeat(count);
                parts.push(format!(r#"{{"type":"text","text":"{lead}{}"}}"#, spelled(&text, style)));
                lines.push(lead + &text);
            }
            prop_assert!(posted(&parts).0 == lines.join("\n").trim());
        }

        #[test]
        fn a_file_arrives_whole_wherever_a_piece_ends(
            pattern in vec(any::<u8>(), 0..40), times in prop_oneof![1..3_usize, 500..700_usize], header in "[a-z/]{0,3}",
        ) {
            let bytes = pattern.repeat(times);
            let urls = [
                format!("data:{header};base64,{}", STANDARD.encode(&bytes).replace('/', "\\/")),
                format!("data:{header},{}", percent_encode(&bytes, NON_ALPHANUMERIC)),
            ];
            let parts = urls.map(|url| format!(r#"{{"type":"file","url":"{url}"}}"#));
            prop_assert!(posted(&parts).1 == [bytes.clone(), bytes]);
        }
    }
}
