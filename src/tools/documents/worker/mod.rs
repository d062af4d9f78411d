//! `bothy documents`: the child that carries out one [`Order`]. It may block.

mod indexing;
mod search;

use std::io;

use serde_json::{Value, json};

use super::index::Index;
use super::shelf::{APPROXIMATE_PAGES, DocumentKind};
use super::{Order, Reply, Task};
use crate::folder;
use crate::limits::tools::READ_FILE_BYTES_MAX;
use indexing::Indexer;

/// Prints the [`Reply`].
pub async fn work(order: &str) -> io::Result<()> {
    let Order { cache, view, task } = serde_json::from_str(order)?;
    let mut indexer = Indexer::new(view);
    let done = async {
        folder::open_cache(&cache)?;
        match task {
            Task::Index(shelf) => indexer.index_all(&shelf).await.map(Value::from),
            Task::Read { shelf, path, page, offset } => {
                let index = indexer.index(&shelf, &path).await;
                read(&index.map_err(|problem| io::Error::other(problem.cause))?, page, offset)
            }
            Task::Search { shelves, within, query } => {
                search::search(&mut indexer, &shelves, &within, &query).await
            }
        }
    };
    let reply: Reply = done.await.map_err(|error| error.to_string());
    Ok(serde_json::to_writer(io::stdout().lock(), &reply)?)
}

/// A piece of a converted document: of `page` alone if that is given, and from `offset` on.
fn read(index: &Index, page: Option<u64>, offset: Option<u64>) -> io::Result<Value> {
    let (header, bytes) = (&index.header, index.text_bytes()?);
    let unit = if header.kind == Some(DocumentKind::Xlsx) { "sheets" } else { "pages" };
    let mut span = match page {
        Some(page) if page > u64::from(header.pages) => {
            return Err(io::Error::other(format!("has only {} {unit}", header.pages)));
        }
        Some(page) => index.page(page as u32)?,
        None => 0..bytes,
    };
    match offset {
        Some(offset) if offset > bytes => {
            return Err(io::Error::other(format!("has only {bytes} bytes of text")));
        }
        Some(offset) if span.contains(&offset) => span.start = offset,
        Some(offset) if page.is_none() => span = offset..bytes,
        Some(_) => {
            return Err(io::Error::other("that `offset` is not on that `page`; give only one"));
        }
        None => {}
    }
    let piece = index.bytes(span.start..span.end.min(span.start + READ_FILE_BYTES_MAX as u64))?;
    // Either end may fall inside a character.
    let skipped = piece.iter().take_while(|byte| (0x80..0xc0).contains(*byte)).count();
    let text = piece[skipped..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut result = json!({ unit: header.pages });
    if header.kind == Some(DocumentKind::Docx) {
        result["note"] = APPROXIMATE_PAGES.into();
    }
    // A piece that begins within a page has no mark to say which.
    if offset.is_some() {
        let is_reached = |page: &u32| index.page(*page).is_ok_and(|it| it.end > span.start);
        result["first_page"] = (1..=header.pages).find(is_reached).into();
    }
    result["content"] = text.into();
    match span.start + (skipped + text.len()) as u64 {
        end if end < span.end => result["next_offset"] = end.into(),
        _ => {}
    }
    Ok(result)
}
