//! Finding the passages that answer a question.
//!
//! The indexes rank all passages by BM25. The best are then read, and gain for words that stand
//! close together, which is also where their excerpts are taken.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use super::indexing::{Indexer, is_due, known, survey};
use crate::limits::folder::{
    CANDIDATES_MAX, EXCERPT_BYTES, PASSAGE_BYTES_MAX, RESULTS_MAX, RESULTS_PER_FILE_MAX,
    SEARCH_INDEXING_MAX, SKIPPED_NAMED_MAX,
};
use crate::limits::tools::READ_FILE_BYTES_MAX;
use crate::tools::documents::index::{Index, Passage};
use crate::tools::documents::shelf::{APPROXIMATE_PAGES, DocumentKind, Problem, Shelf, is_media};
use crate::tools::documents::words::{Term, Words};

/// BM25's usual constants: how soon repeats of a word stop counting, and how much length does.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Passages are cut to a size, so their mean length need not be measured.
const USUAL_PASSAGE_BYTES: f32 = PASSAGE_BYTES_MAX as f32 * 2.0 / 3.0;
/// From one word of a phrase to the next, with room for an "of the" between.
const PHRASE_STEP_BYTES: usize = 20;
/// Of an excerpt, what comes before its first match.
const LEAD_BYTES: usize = EXCERPT_BYTES / 4;

/// A file that was searched. Vectors have an entry for each of the query's terms.
struct Searched<'a> {
    shelf: &'a Shelf,
    path: String,
    stamp: String,
    postings: Vec<Range<u64>>,
    is_in_name: Vec<bool>,
}

struct Candidate<'a> {
    file: &'a Searched<'a>,
    passage: Passage,
    score: f32,
}

struct Skipped {
    file: String,
    cause: String,
    /// How many of the query's terms its name has.
    relevance: usize,
}

pub async fn search(
    indexer: &mut Indexer,
    shelves: &[Shelf],
    within: &str,
    query: &str,
) -> io::Result<Value> {
    let (started, terms) = (Instant::now(), indexer.words.of_query(query));
    let (mut files, mut skipped, mut passages) = (Vec::new(), Vec::new(), 0);
    for shelf in shelves {
        for path in survey(shelf)?.into_iter().filter(|path| Path::new(path).starts_with(within)) {
            let mut is_in_name = vec![false; terms.len()];
            each_match(&mut indexer.words, &terms, &path, |term, _| is_in_name[term] = true);
            let index = match known(shelf, &path) {
                found if is_due(&found) && started.elapsed() < SEARCH_INDEXING_MAX => {
                    indexer.index(shelf, &path).await
                }
                found => found.unwrap_or_else(|| Err(Problem::passing("is not indexed yet"))),
            };
            let found = index.and_then(|index| {
                let postings = terms.iter().map(|term| index.find(*term));
                Ok((postings.collect::<io::Result<_>>()?, index.header))
            });
            let relevance = is_in_name.iter().filter(|it| **it).count();
            match found {
                Ok((postings, header)) => {
                    passages += u64::from(header.passages);
                    files.push(Searched { shelf, path, stamp: header.stamp, postings, is_in_name });
                }
                Err(_) if is_media(&path) && relevance == 0 && path != within => {}
                Err(Problem { cause, .. }) => skipped.push(Skipped {
                    file: format!("{}{path}", shelf.prefix),
                    cause,
                    relevance,
                }),
            }
        }
    }
    let weights = Vec::from_iter((0..terms.len()).map(|term| {
        let having: u64 =
            files.iter().map(|it| it.postings[term].end - it.postings[term].start).sum();
        ((passages.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p()
    }));
    // Within one document, all the results may come from it.
    let per_file = if files.len() == 1 { RESULTS_MAX } else { RESULTS_PER_FILE_MAX };
    let mut candidates = Vec::new();
    for file in &files {
        candidates.extend(file.best_passages(&weights, 4 * per_file).unwrap_or_default());
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        candidates.truncate(CANDIDATES_MAX);
    }
    let results = best_results(&candidates, &mut indexer.words, &terms, &weights, per_file);
    Ok(report(results, files.len(), skipped))
}

/// Gives `take` the number of each of `terms` that is in `text`, with its place.
fn each_match(words: &mut Words, terms: &[Term], text: &str, mut take: impl FnMut(usize, usize)) {
    words.each(text, |term, at| {
        if let Some(number) = terms.iter().position(|wanted| *wanted == term) {
            take(number, at);
        }
    });
}

impl Searched<'_> {
    /// Opened again each time, since a folder has more files than a process may hold open.
    fn index(&self) -> Option<Index> {
        known(self.shelf, &self.path)?.ok().filter(|index| index.header.stamp == self.stamp)
    }

    /// `None` if there are none, or the file has changed meanwhile.
    fn best_passages(&self, weights: &[f32], limit: usize) -> Option<Vec<Candidate<'_>>> {
        let in_name = weights.iter().zip(&self.is_in_name).filter(|(_, is_in)| **is_in);
        let of_name: f32 = in_name.map(|(weight, _)| weight).sum();
        if of_name == 0.0 && self.postings.iter().all(Range::is_empty) {
            return None;
        }
        let index = self.index()?;
        let passages = index.passages().ok()?;
        let mut scores = vec![0.0; passages.len()];
        for (postings, weight) in self.postings.iter().zip(weights) {
            for (number, count) in index.postings(postings).ok()? {
                let length = passages.get(number)?.bytes as f32 / USUAL_PASSAGE_BYTES;
                let count = f32::from(count);
                scores[number] +=
                    weight * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * length));
            }
        }
        // A file that only its name recommends is offered from its start.
        let is_by_name = scores.iter().all(|score| *score == 0.0);
        let scored =
            passages.into_iter().zip(scores).filter(|(_, score)| is_by_name || *score > 0.0);
        let mut best = Vec::from_iter(scored.map(|(passage, score)| Candidate {
            file: self,
            passage,
            score: score + of_name,
        }));
        best.sort_by(|a, b| b.score.total_cmp(&a.score));
        best.truncate(if is_by_name { 1 } else { limit });
        Some(best)
    }
}

fn best_results(
    candidates: &[Candidate],
    words: &mut Words,
    terms: &[Term],
    weights: &[f32],
    per_file: usize,
) -> Vec<Value> {
    let mut ranked = Vec::from_iter(candidates.iter().filter_map(|candidate| {
        let index = candidate.file.index()?;
        let (text, mut matches) = (index.text(candidate.passage).ok()?, Vec::new());
        each_match(words, terms, &text, |term, at| matches.push((at, term)));
        matches.sort_unstable();
        let (at, closeness) = densest(&matches, weights);
        Some((candidate.score + closeness, candidate, describe(candidate, &index, &text, at).ok()?))
    }));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut taken: Vec<(&Candidate, Value)> = Vec::new();
    for (_, candidate, result) in ranked {
        let of_file = || taken.iter().filter(|(other, _)| std::ptr::eq(other.file, candidate.file));
        let is_same_page = |(other, _): &(&Candidate, Value)| {
            other.passage.place == candidate.passage.place && result.get("sheet").is_none()
        };
        if taken.len() < RESULTS_MAX && of_file().count() < per_file && !of_file().any(is_same_page)
        {
            taken.push((candidate, result));
        }
    }
    taken.into_iter().map(|(_, result)| result).collect()
}

/// Where an excerpt would hold the weightiest set of terms, and their weight. Those of its best
/// phrase, where they follow each other as in the query, count twice more.
fn densest(matches: &[(usize, usize)], weights: &[f32]) -> (usize, f32) {
    let weigh = |matches: &[(usize, usize)]| -> f32 {
        let set = matches.iter().fold(0u64, |set, (_, term)| set | 1 << term);
        let held = weights.iter().enumerate().filter(|(term, _)| set >> term & 1 == 1);
        held.map(|(_, weight)| weight).sum()
    };
    let mut best = (0, 0.0);
    for (first, (start, _)) in matches.iter().enumerate() {
        let rest = &matches[first..];
        let near = &rest[..rest.partition_point(|(at, _)| at - start < EXCERPT_BYTES / 2)];
        let phrases = near.chunk_by(|(at, term), (next_at, next)| {
            *next == term + 1 && next_at - at <= PHRASE_STEP_BYTES
        });
        let of_phrase = phrases.filter(|phrase| phrase.len() > 1).map(weigh).fold(0.0, f32::max);
        let weight = weigh(near) + 2.0 * of_phrase;
        if weight > best.1 {
            best = (*start, weight);
        }
    }
    best
}

/// `at` is the place in the passage's `text` that matters.
fn describe(candidate: &Candidate, index: &Index, text: &str, at: usize) -> io::Result<Value> {
    let Candidate { file, passage: Passage { start, place, .. }, .. } = candidate;
    let mut result = json!({ "file": format!("{}{}", file.shelf.prefix, file.path) });
    if let Some(kind) = index.header.kind {
        result["page"] = (*place).into();
        match kind {
            DocumentKind::Xlsx => result["sheet"] = index.sheet(*place)?.into(),
            DocumentKind::Docx => result["note"] = APPROXIMATE_PAGES.into(),
            DocumentKind::Pdf => {}
        }
    } else {
        result["line"] = (*place as usize + text[..at].matches('\n').count()).into();
        if index.header.encoding == encoding_rs::WINDOWS_1252.name() {
            result["encoding"] = index.header.encoding.as_str().into();
        }
    }
    // Only where reading from the start of the page or the file would not get that far.
    let page_start = if index.header.kind.is_some() { index.page(*place)?.start } else { 0 };
    if u64::from(*start) + PASSAGE_BYTES_MAX as u64 > page_start + READ_FILE_BYTES_MAX as u64 {
        result["offset"] = (*start).into();
    }
    result["text"] = excerpt(text, at).into();
    Ok(result)
}

/// Whole words only, since half a number is another number.
fn excerpt(text: &str, at: usize) -> String {
    let mut start = text.ceil_char_boundary(at.saturating_sub(LEAD_BYTES));
    if start > 0 {
        let lead = &text[start..at];
        start += lead.find('\n').or_else(|| lead.find([' ', '\t', ','])).map_or(0, |gap| gap + 1);
    }
    let mut end = text.floor_char_boundary(start + EXCERPT_BYTES);
    if end < text.len() {
        end = text[at..end].rfind(['\n', ' ', '\t']).map_or(end, |gap| at + gap);
    }
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    let (before, after) = (mark(start > 0), mark(!text[end..].trim().is_empty()));
    format!("{before}{}{after}", text[start..end].trim().replace('\r', ""))
}

fn report(results: Vec<Value>, searched: usize, mut skipped: Vec<Skipped>) -> Value {
    let mut report = json!({ "results": results, "files_searched": searched });
    skipped.sort_by_key(|it| std::cmp::Reverse(it.relevance));
    if !skipped.is_empty() {
        let named = skipped.iter().take(SKIPPED_NAMED_MAX);
        report["files_not_searched"] = skipped.len().into();
        report["not_searched"] =
            named.map(|it| json!({ "file": it.file, "problem": it.cause })).collect();
    }
    report
}
