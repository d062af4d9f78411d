//! What holds for any list of NATS servers, and any credentials file.

use std::path::Path;

use super::address::{seed, servers};

const PASSWORD: &str = "hunter2";

/// Servers on the first line, then the file. No error repeats a secret, and neither line endings
/// nor indentation change which key is found.
pub fn nats(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (urls, file) = text.split_once('\n').unwrap_or((&text, ""));
    match servers(urls) {
        Ok(servers) => {
            assert_eq!(servers.len(), urls.split(',').count());
            assert!(servers.iter().all(|server| !server.host().contains(['@', '/'])));
        }
        Err(cause) => assert!(!cause.to_string().contains(PASSWORD)),
    }
    let key_in = |file: &str| {
        let found = seed(file, Path::new("file")).map_err(|cause| cause.to_string());
        found.map(|(_, key)| key.public_key())
    };
    let key = key_in(file);
    assert_eq!(key, key_in(&file.replace('\n', " \r\n\r\n\t")));
    let mut seeds = file.split_whitespace().filter(|word| word.starts_with("SU") && word.len() > 9);
    assert!(key.err().is_none_or(|cause| seeds.all(|seed| !cause.contains(seed))));
}
