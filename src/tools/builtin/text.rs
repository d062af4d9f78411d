//! A piece of a text file, decoded.

use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};

use crate::limits::tools::READ_FILE_BYTES_MAX;
use crate::store::{SNIFFED_BYTES, media_type};

/// In any of the encodings.
const CHARACTER_BYTES_MAX: usize = 4;

pub struct Piece {
    pub text: String,
    pub encoding: &'static Encoding,
    /// Where in the file it ends.
    pub end: u64,
}

/// The text from the character at `offset` on. A byte order mark wins over `label`.
pub fn read_piece(file: &mut (impl Read + Seek), offset: u64, label: &str) -> io::Result<Piece> {
    let start = read_at(file, 0, SNIFFED_BYTES as usize)?;
    let kind = media_type("", &start);
    if kind != "application/octet-stream" {
        return Err(io::Error::other(format!("is not text, but of the type {kind}")));
    }
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((named(label)?, 0));
    let unit = if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 };
    let offset = (offset / unit * unit).max(mark as u64);
    // Either end may fall inside a character.
    for from in (0..CHARACTER_BYTES_MAX as u64).step_by(unit as usize) {
        let from = offset.saturating_sub(from).max(mark as u64);
        let bytes = read_at(file, from, READ_FILE_BYTES_MAX)?;
        let cuts = if bytes.len() == READ_FILE_BYTES_MAX { CHARACTER_BYTES_MAX } else { 1 };
        for length in (0..cuts).map(|cut| bytes.len() - cut) {
            let text =
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[..length]);
            if let Some(text) = text.filter(|text| !text.contains('\0')) {
                return Ok(Piece { text: text.into_owned(), encoding, end: from + length as u64 });
            }
        }
    }
    Err(io::Error::other(format!(
        "is not {} text. If it is text, name its `encoding`, such as windows-1252 or utf-16le",
        encoding.name()
    )))
}

fn named(label: &str) -> io::Result<&'static Encoding> {
    // ISO-2022-JP has states, so it cannot be read in pieces.
    let known =
        Encoding::for_label_no_replacement(label.as_bytes()).filter(|it| *it != ISO_2022_JP);
    known.or(label.is_empty().then_some(UTF_8)).ok_or_else(|| {
        io::Error::other(format!(
            "the `encoding` {label:.64} is unknown; use a name such as windows-1252 or utf-16le"
        ))
    })
}

fn read_at(file: &mut (impl Read + Seek), offset: u64, bytes_max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(bytes_max as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Refuses to add UTF-8 to a file that is in another encoding, which would spoil it.
pub fn check_appendable(file: &mut (impl Read + Seek)) -> io::Result<()> {
    match read_piece(file, 0, "") {
        Ok(piece) if piece.encoding == UTF_8 => Ok(()),
        _ => Err(io::Error::other("is not UTF-8 text, so adding to it would spoil it")),
    }
}
