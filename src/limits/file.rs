//! Reading a whole file that the owner names, and so may be the wrong one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::KIB;
use super::config::NAMED_FILE_BYTES_MAX;

/// Fails with `FileTooLarge` past `bytes_max`. Blocks.
pub fn read_whole(path: &Path, bytes_max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(bytes_max as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > bytes_max {
        let cause = format!("it is larger than the limit of {} KiB", bytes_max / KIB);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// The text of a file that the configuration names, without a byte order mark. Blocks.
pub fn read_named(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(read_whole(path, NAMED_FILE_BYTES_MAX)?.as_slice())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_at_the_limit_is_read_and_one_byte_more_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [7; KIB]).unwrap();
        assert_eq!(read_whole(file.path(), KIB).unwrap(), [7; KIB]);
        std::fs::write(&file, [7; KIB + 1]).unwrap();
        let refusal = read_whole(file.path(), KIB).unwrap_err();
        assert_eq!(refusal.to_string(), "it is larger than the limit of 1 KiB");
    }
}
