//! The words of a text, as terms that are the same however a word is written or inflected.

use std::collections::HashMap;
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::limits::folder::QUERY_TERMS_MAX;

/// A hash of 40 bits.
pub type Term = u64;

/// Left out of a question, where a small folder would make them look rare and telling.
const FILLERS: &str = "a about an and are at be by can do does for from how i if in is it me much \
    must my of often on or our should that the this to we what when where which who why with you";
/// Words whose terms are remembered. A table of measurements never repeats one.
const KNOWN_MAX: usize = 50_000;

pub struct Words {
    stemmer: Stemmer,
    known: HashMap<String, Term>,
}

/// Chinese, Japanese and Thai put no spaces between words, so there each character counts as one.
fn stands_alone(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}')
}

/// Runs of letters and digits. A number keeps its decimal point or comma.
fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, mut last) = characters.find(|(_, it)| it.is_alphanumeric())?;
        let mut end = start + last.len_utf8();
        while let Some((at, next)) = characters.next_if(|&(at, next)| {
            let is_decimal = matches!(next, '.' | ',')
                && last.is_ascii_digit()
                && text.as_bytes().get(at + 1).is_some_and(u8::is_ascii_digit);
            let is_inner = next.is_alphanumeric() || !next.is_ascii() && is_combining_mark(next);
            (is_inner || is_decimal) && !stands_alone(next) && !stands_alone(last)
        }) {
            (last, end) = (next, at + next.len_utf8());
        }
        Some(start..end)
    })
}

impl Words {
    pub fn new() -> Self {
        Self { stemmer: Stemmer::create(Algorithm::English), known: HashMap::new() }
    }

    fn term(&mut self, word: &str) -> Term {
        if let Some(term) = self.known.get(word) {
            return *term;
        }
        // This also parts ligatures, and makes the micro sign a mu, which people type as u.
        let plain = word.nfkd().filter(|it| !is_combining_mark(*it)).flat_map(char::to_lowercase);
        let plain = String::from_iter(plain).replace('μ', "u").replace(',', ".").replace('ß', "ss");
        let hash = Sha256::digest(self.stemmer.stem(&plain).as_bytes());
        let term = hash[..5].iter().fold(0, |term, byte| term << 8 | Term::from(*byte));
        if self.known.len() >= KNOWN_MAX {
            self.known.clear();
        }
        self.known.insert(word.into(), term);
        term
    }

    /// Gives `take` each term with its place. `E42` and `E-42` both give `e`, `42` and `e42`.
    pub fn each(&mut self, text: &str, mut take: impl FnMut(Term, usize)) {
        let is_numeric = |it: char| it.is_ascii_digit() || matches!(it, '.' | ',');
        let mut before = 0..0;
        for span in spans(text) {
            let word = &text[span.clone()];
            take(self.term(word), span.start);
            if word.contains(is_numeric) && !word.chars().all(is_numeric) {
                let mut rest = word;
                while let Some(first) = rest.chars().next() {
                    let end = rest.find(|it| is_numeric(it) != is_numeric(first));
                    let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
                    take(self.term(part), span.start);
                    rest = after;
                }
            }
            // `7.4,8.1` is two cells of a CSV file, and `1,5` may be.
            if word.contains(',') {
                word.split(',').for_each(|cell| take(self.term(cell), span.start));
            }
            let (previous, gap) = (&text[before.clone()], &text[before.end..span.start]);
            if matches!(gap, "-" | "\u{2010}" | "\u{2011}")
                && previous.ends_with(char::is_alphabetic)
            {
                take(self.term(&format!("{previous}{word}")), before.start);
            }
            before = span;
        }
    }

    /// The distinct terms of a question.
    pub fn of_query(&mut self, query: &str) -> Vec<Term> {
        let mut all = Vec::new();
        self.each(query, |term, _| all.extend((!all.contains(&term)).then_some(term)));
        let fillers: Vec<Term> = FILLERS.split(' ').map(|word| self.term(word)).collect();
        if !all.iter().all(|term| fillers.contains(term)) {
            all.retain(|term| !fillers.contains(term));
        }
        all.truncate(QUERY_TERMS_MAX);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        let (mut words, mut terms) = (Words::new(), Vec::new());
        words.each(text, |term, _| terms.push(term));
        words.of_query(query).iter().all(|term| terms.contains(term))
    }

    #[test]
    fn a_word_is_found_however_it_is_written() {
        for (query, text) in [
            ("How do I calibrate the pumps?", "PUMP CALIBRATION"),
            ("filter", "ﬁlters"),
            ("Kuhlung", "Ku\u{308}hlung"),
            ("50 ul", "50µL"),
            ("E42", "error E-42"),
            ("E-42", "error E42"),
            ("7.4", "pH 7,4"),
            ("8.1", "7.4,8.1"),
            ("离心", "请使用离心机"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
        assert!(!finds("7.4", "7 or 4") && !finds("E42", "E43"));
    }
}
