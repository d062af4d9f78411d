//! One file's index. It is read in place, so a search holds none of it in memory.
//!
//! After the [`Header`]'s line come, in little-endian numbers: where each page starts; each
//! [`Passage`]; the postings, sorted; and for a converted document its text.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::shelf::{DocumentKind, Header, Problem};
use super::words::{Term, Words};
use crate::limits::folder::{DOCUMENT_PAGES_MAX, PASSAGE_BYTES_MAX};
use crate::store::disk;

const PASSAGE_BITS: u32 = 20;
const COUNT_BITS: u32 = 4;
const COUNT_MAX: u64 = (1 << COUNT_BITS) - 1;
const NO_TEXT: &str = "(no text could be read; it may be blank, or a picture)\n";

/// A stretch of text that is ranked as one. It never crosses a page's end.
#[derive(Clone, Copy)]
pub struct Passage {
    pub start: u32,
    pub bytes: u32,
    /// Its page, or in a text file its first line. Both count from 1.
    pub place: u32,
}

/// An index that is being made.
#[derive(Default)]
pub struct Draft {
    pub header: Header,
    page_starts: Vec<u32>,
    passages: Vec<Passage>,
    /// Each is a term, a passage's number and how often the term is in it.
    postings: Vec<u64>,
    text: String,
}

impl Draft {
    /// From a converter's output, in which a form feed ends each page and a sheet begins with its name.
    pub fn of_document(
        kind: DocumentKind,
        output: &str,
        words: &mut Words,
    ) -> Result<Self, Problem> {
        let mut draft = Self::default();
        for (page, number) in output.split_terminator('\x0c').zip(1..) {
            if number as usize > DOCUMENT_PAGES_MAX {
                let cause = format!("is too large to read: it has over {DOCUMENT_PAGES_MAX} pages");
                return Err(Problem::lasting(cause));
            }
            draft.add_page(kind, page, number, words);
        }
        if draft.header.pages_without_text as usize == draft.page_starts.len() {
            return Err(Problem::lasting(match kind {
                DocumentKind::Pdf => {
                    "has no text, so it is probably a scan, and needs text recognition (OCR) first"
                }
                _ => "has no text: it is empty, or holds only pictures",
            }));
        }
        (draft.header.kind, draft.header.encoding) = (Some(kind), UTF_8.name().into());
        Ok(draft)
    }

    fn add_page(&mut self, kind: DocumentKind, page: &str, number: u32, words: &mut Words) {
        let mut text = std::mem::take(&mut self.text);
        let mut start = text.len();
        self.page_starts.push(start as u32);
        let body = if kind == DocumentKind::Xlsx {
            let (name, rows) = page.split_once('\n').unwrap_or((page, ""));
            text += &format!("[Sheet {number}: {name}]\n");
            rows
        } else {
            text += &format!("[Page {number}]\n");
            start = text.len();
            page
        };
        if body.contains(char::is_alphanumeric) {
            push_tidied(&mut text, body);
            for span in cut(&text.as_bytes()[start..], UTF_8) {
                let span = start + span.start..start + span.end;
                self.add_passage(&text[span.clone()], span, number, words);
            }
        } else {
            text += NO_TEXT;
            self.header.pages_without_text += 1;
        }
        self.text = text;
    }

    /// Text that is neither UTF-8 nor marked is taken to be from Windows.
    pub fn of_text(bytes: &[u8], words: &mut Words) -> Self {
        let unmarked = || (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0);
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(unmarked);
        let (mut draft, mut line) = (Self::default(), 1);
        for span in cut(&bytes[mark..], encoding) {
            let span = mark + span.start..mark + span.end;
            let (text, _) = encoding.decode_without_bom_handling(&bytes[span.clone()]);
            draft.add_passage(&text, span, line, words);
            line += text.matches('\n').count() as u32;
        }
        draft.header.encoding = encoding.name().into();
        draft
    }

    fn add_passage(&mut self, text: &str, span: Range<usize>, place: u32, words: &mut Words) {
        let (number, mut terms) = (self.passages.len() as u64, Vec::new());
        words.each(text, |term, _| terms.push(term));
        terms.sort_unstable();
        self.postings.extend(terms.chunk_by(Term::eq).map(|same| {
            (same[0] << PASSAGE_BITS | number) << COUNT_BITS | COUNT_MAX.min(same.len() as u64)
        }));
        self.passages.push(Passage { start: span.start as u32, bytes: span.len() as u32, place });
    }

    /// Replaces the index at `path` in one step.
    pub fn publish(mut self, path: &Path) -> io::Result<()> {
        self.postings.sort_unstable();
        self.header.pages = self.page_starts.len() as u32;
        self.header.passages = self.passages.len() as u32;
        self.header.postings = self.postings.len() as u64;
        let folder = path.parent().expect("an index lies in a folder");
        disk::make_folder(folder)?;
        disk::ensure_room(folder, (8 * self.postings.len() + self.text.len()) as u64)?;
        let mut out = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        writeln!(out, "{}", serde_json::to_string(&self.header)?)?;
        let passages = self.passages.iter().flat_map(|it| [it.start, it.bytes, it.place]);
        for number in self.page_starts.into_iter().chain(passages) {
            out.write_all(&number.to_le_bytes())?;
        }
        self.postings.iter().try_for_each(|posting| out.write_all(&posting.to_le_bytes()))?;
        out.write_all(self.text.as_bytes())?;
        disk::publish(out.into_inner()?, path)
    }
}

/// Without the blank lines and the padding of a page's layout. Columns stay two spaces apart.
fn push_tidied(text: &mut String, page: &str) {
    for line in page.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let mut spaces = 0;
        text.extend(line.chars().filter(|it| {
            spaces = if *it == ' ' { spaces + 1 } else { 0 };
            spaces <= 2 && (*it == '\t' || !it.is_control()) && *it != '\u{ad}'
        }));
        text.push('\n');
    }
}

/// Into passages, which end with a line or else a word where they can, and never inside a character.
fn cut(bytes: &[u8], encoding: &'static Encoding) -> Vec<Range<usize>> {
    let unit = if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 };
    let unit_at = |at: usize| match unit {
        1 => u16::from(bytes[at]),
        _ if encoding == UTF_16LE => u16::from_le_bytes([bytes[at], bytes[at + 1]]),
        _ => u16::from_be_bytes([bytes[at], bytes[at + 1]]),
    };
    let is_inner = |at| match unit_at(at) {
        0x80..0xc0 => encoding == UTF_8,
        found => (0xdc00..0xe000).contains(&found),
    };
    let (mut spans, mut start) = (Vec::new(), 0);
    while bytes.len() - start > PASSAGE_BYTES_MAX + 1 {
        let ends = (start + PASSAGE_BYTES_MAX / 2..start + PASSAGE_BYTES_MAX).step_by(unit).rev();
        let after = |last: u8| ends.clone().find(|end| unit_at(end - unit) == u16::from(last));
        let end = after(b'\n')
            .or_else(|| after(b' '))
            .or_else(|| ends.clone().find(|end| !is_inner(*end)));
        let end = end.unwrap_or(start + PASSAGE_BYTES_MAX);
        spans.push(start..end);
        start = end;
    }
    spans.extend((start < bytes.len()).then_some(start..bytes.len()));
    spans
}

pub struct Index {
    pub header: Header,
    index: File,
    source: File,
    pages_at: u64,
}

impl Index {
    pub fn new((index, header, pages_at): (File, Header, u64), source: File) -> Self {
        Self { header, index, source, pages_at }
    }

    fn passages_at(&self) -> u64 {
        self.pages_at + 4 * u64::from(self.header.pages)
    }

    fn postings_at(&self) -> u64 {
        self.passages_at() + 12 * u64::from(self.header.passages)
    }

    fn text_at(&self) -> u64 {
        self.postings_at() + 8 * self.header.postings
    }

    /// Of a converted document.
    pub fn text_bytes(&self) -> io::Result<u64> {
        Ok(self.index.metadata()?.len().saturating_sub(self.text_at()))
    }

    /// Where a page lies in the text. `number` is from 1 to the number of pages.
    pub fn page(&self, number: u32) -> io::Result<Range<u64>> {
        let start = |index: u32| {
            let mut bytes = [0; 4];
            self.index.read_exact_at(&mut bytes, self.pages_at + 4 * u64::from(index))?;
            io::Result::Ok(u64::from(u32::from_le_bytes(bytes)))
        };
        let end = if number < self.header.pages { start(number)? } else { self.text_bytes()? };
        Ok(start(number - 1)?..end)
    }

    pub fn passages(&self) -> io::Result<Vec<Passage>> {
        let bytes = read(&self.index, self.passages_at()..self.postings_at())?;
        let numbers = Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)));
        let passages = numbers.as_chunks().0.iter();
        Ok(passages.map(|&[start, bytes, place]| Passage { start, bytes, place }).collect())
    }

    /// Which of the postings are this term's: one for each passage that has it.
    pub fn find(&self, term: Term) -> io::Result<Range<u64>> {
        let first_from = |term: Term, mut low: u64| {
            let mut high = self.header.postings;
            while low < high {
                let (middle, mut bytes) = (low.midpoint(high), [0; 8]);
                self.index.read_exact_at(&mut bytes, self.postings_at() + 8 * middle)?;
                match u64::from_le_bytes(bytes) >> (PASSAGE_BITS + COUNT_BITS) < term {
                    true => low = middle + 1,
                    false => high = middle,
                }
            }
            io::Result::Ok(low)
        };
        let start = first_from(term, 0)?;
        Ok(start..first_from(term + 1, start)?)
    }

    /// Each passage's number, and how often the term is in it.
    pub fn postings(&self, which: &Range<u64>) -> io::Result<Vec<(usize, u8)>> {
        let at = |number| self.postings_at() + 8 * number;
        let bytes = read(&self.index, at(which.start)..at(which.end))?;
        let postings = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it));
        let passage = |posting: u64| (posting >> COUNT_BITS) as usize & ((1 << PASSAGE_BITS) - 1);
        Ok(postings.map(|posting| (passage(posting), (posting & COUNT_MAX) as u8)).collect())
    }

    pub fn bytes(&self, span: Range<u64>) -> io::Result<Vec<u8>> {
        match self.header.kind {
            Some(_) => read(&self.index, self.text_at() + span.start..self.text_at() + span.end),
            None => read(&self.source, span),
        }
    }

    pub fn text(&self, Passage { start, bytes, .. }: Passage) -> io::Result<String> {
        let bytes = self.bytes(u64::from(start)..u64::from(start) + u64::from(bytes))?;
        let encoding = Encoding::for_label(self.header.encoding.as_bytes()).unwrap_or(UTF_8);
        Ok(encoding.decode_without_bom_handling(&bytes).0.into_owned())
    }

    /// The name of a workbook's sheet.
    pub fn sheet(&self, number: u32) -> io::Result<Option<String>> {
        let Range { start, end } = self.page(number)?;
        let bytes = self.bytes(start..end.min(start + PASSAGE_BYTES_MAX as u64))?;
        let text = String::from_utf8_lossy(&bytes);
        let name = text.lines().next().and_then(|line| line.split_once(": ")?.1.strip_suffix(']'));
        Ok(name.map(str::to_owned))
    }
}

fn read(file: &File, span: Range<u64>) -> io::Result<Vec<u8>> {
    // A damaged index must not decide how much is allocated.
    if span.start > span.end || span.end > file.metadata()?.len() {
        return Err(io::Error::other("it has changed, or its index is damaged"));
    }
    let mut bytes = vec![0; (span.end - span.start) as usize];
    file.read_exact_at(&mut bytes, span.start).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn passages_are_the_whole_text_in_any_encoding(
            text in "[aµ水🌡]{0,4000}|[aµ水🌡 ]{0,4000}|[aµ水🌡 \n]{0,4000}",
        ) {
            let wide = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
            for (bytes, encoding) in [
                (text.clone().into_bytes(), UTF_8),
                (wide(u16::to_le_bytes), UTF_16LE),
                (wide(u16::to_be_bytes), UTF_16BE),
            ] {
                let spans = cut(&bytes, encoding);
                prop_assert!(spans.iter().all(|span| span.len() <= PASSAGE_BYTES_MAX + 1));
                let pieces = spans.into_iter().map(|it| encoding.decode_without_bom_handling(&bytes[it]).0);
                prop_assert_eq!(&pieces.collect::<String>(), &text);
            }
        }
    }
}
