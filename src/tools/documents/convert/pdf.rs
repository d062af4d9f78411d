//! Puts back the exponents that a PDF's plain text loses, so that 10^6 does not read as 106.
//!
//! `pdftotext -bbox` gives a line for each word, with its box, and begins a new word where the size
//! of the type changes.

use std::collections::HashMap;

use quick_xml::escape::unescape;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::too_much_text;
use crate::limits::folder::{DOCUMENT_TEXT_BYTES_MAX, PASSAGE_BYTES_MAX};
use crate::tools::documents::shelf::Problem;

// As shares of the height of the word before.
const TOUCHING: f32 = 0.1;
const RAISED: f32 = 0.2;

#[derive(Clone, Copy)]
struct Bounds {
    left: f32,
    top: f32,
    right: f32,
    bottom: f32,
}

/// Words that touch, and so are one in the plain text.
#[derive(Default)]
struct Run {
    plain: String,
    marked: String,
    /// The last word that was not raised, and where the very last ends.
    base: Option<(Bounds, f32)>,
    is_raised: bool,
}

/// `text` with a caret before each exponent. `boxes` is of the same file.
pub async fn mark_exponents(text: &str, boxes: impl AsyncRead + Unpin) -> Result<String, Problem> {
    let (mut boxes, mut pages) = (BufReader::new(boxes), text.split_inclusive('\x0c'));
    let (mut marked, mut line, mut bytes) = (String::new(), Vec::new(), 0);
    let (mut run, mut readings) = (Run::default(), HashMap::new());
    while (&mut boxes).take(PASSAGE_BYTES_MAX as u64).read_until(b'\n', &mut line).await? > 0 {
        let element = String::from_utf8_lossy(&line);
        if let Some((bounds, word)) = word(&element) {
            bytes += word.len();
            if bytes > DOCUMENT_TEXT_BYTES_MAX {
                return Err(too_much_text());
            } else if !run.touches(bounds) {
                std::mem::take(&mut run).note(&mut readings);
            }
            run.push(bounds, &word);
        } else if element.trim() == "</page>" {
            std::mem::take(&mut run).note(&mut readings);
            for piece in pages.next().unwrap_or_default().split_inclusive(char::is_whitespace) {
                let (word, gap) = piece.split_at(piece.trim_end().len());
                // The page may have both 106 and 10^6, and which is where is not known.
                marked += &readings.get(word).map_or(word.into(), |all| all.join(" or "));
                marked += gap;
            }
            readings.clear();
        }
        line.clear();
    }
    marked.extend(pages);
    Ok(marked)
}

fn word(element: &str) -> Option<(Bounds, String)> {
    let (attributes, rest) = element.trim().strip_prefix("<word ")?.split_once('>')?;
    let mut numbers = attributes.split('"').skip(1).step_by(2).map(|it| it.parse().ok());
    let [left, top, right, bottom] = std::array::from_fn(|_| numbers.next().flatten());
    let bounds = Bounds { left: left?, top: top?, right: right?, bottom: bottom? };
    Some((bounds, unescape(rest.strip_suffix("</word>")?).ok()?.into_owned()))
}

impl Run {
    fn touches(&self, next: Bounds) -> bool {
        self.base.is_some_and(|(base, end)| {
            let is_in_line = next.top < base.bottom && next.bottom > base.top;
            is_in_line && (next.left - end).abs() < TOUCHING * (base.bottom - base.top)
        })
    }

    fn push(&mut self, bounds: Bounds, word: &str) {
        let base = self.base.map_or(bounds, |(base, _)| base);
        let is_raised = base.bottom - bounds.bottom > RAISED * (base.bottom - base.top);
        let is_exponent = self.plain.ends_with(|it: char| it.is_ascii_digit())
            && word.starts_with(|it: char| it.is_ascii_digit() || "+-−–".contains(it));
        if is_raised && !self.is_raised && is_exponent {
            self.marked.push('^');
        }
        self.plain += word;
        self.marked += word;
        self.base = Some((if is_raised { base } else { bounds }, bounds.right));
        self.is_raised = is_raised;
    }

    /// Adds to the ways in which the page's numbers are to be read.
    fn note(self, readings: &mut HashMap<String, Vec<String>>) {
        if self.plain.contains(|it: char| it.is_ascii_digit()) {
            let all = readings.entry(self.plain).or_default();
            // Two are enough to show that there is doubt.
            if all.len() < 2 && !all.contains(&self.marked) {
                all.push(self.marked);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_raised_number_is_marked_and_a_doubt_is_shown() {
        let word = |left: u32, bottom: u32, text: &str| {
            let right = left + 10;
            format!(
                "<word xMin=\"{left}\" yMin=\"0\" xMax=\"{right}\" yMax=\"{bottom}\">{text}</word>\n"
            )
        };
        let million = word(0, 14, "10") + &word(10, 8, "6");
        let small =
            word(0, 14, "&lt;10") + &word(10, 8, "−") + &word(20, 8, "3") + &word(30, 14, ",");
        let plain = word(50, 14, "106");
        let boxes = [&million, &small, &plain, &(million.clone() + &plain)]
            .map(|it| format!("{it}</page>\n"));
        let text = "106\n\x0c<10−3,\x0c106\x0c106  106\x0c";
        let marked = mark_exponents(text, boxes.concat().as_bytes()).await.unwrap();
        assert_eq!(marked, "10^6\n\x0c<10^−3,\x0c106\x0c10^6 or 106  10^6 or 106\x0c");
    }
}
