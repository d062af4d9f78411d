//! What holds for any file that is uploaded as a script.

pub use super::backup::fuzz::backup;
use super::scripts::make_runnable;

fn stored(name: &str, mut content: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    make_runnable(name, &mut content, &mut out).ok().map(|_| out)
}

/// Saved on Windows, a script is stored as its Unix twin is. Any other file stays as it is.
pub fn script(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if !text.trim_start_matches('\u{feff}').starts_with("#!") {
        assert_eq!(stored("readings.csv", input).as_deref(), Some(input));
    }
    let unix = text.replace(['\r', '\0', '\u{feff}'], "");
    let windows = format!("\u{feff}{}", unix.replace('\n', "\r\n"));
    let script = stored("probe.py", unix.as_bytes()).unwrap();
    let after_shebang = unix.trim_start_matches(|it| unix.starts_with("#!") && it != '\n');
    assert!(script.starts_with(b"#!") && script.ends_with(after_shebang.as_bytes()));
    assert_eq!(stored("PROBE.PY", windows.as_bytes()), Some(script));
}
