//! Keeping an up-to-date index for each file of a shelf.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use encoding_rs::Encoding;

use crate::folder;
use crate::limits::folder::{
    DOCUMENT_TEXT_BYTES_MAX, FOLDER_FILES_MAX, INDEX_PASS, WORKER_WAIT_MAX,
};
use crate::limits::{KIB, MIB};
use crate::store::disk::if_found;
use crate::store::media_type;
use crate::tools::documents::convert;
use crate::tools::documents::index::{Draft, Index};
use crate::tools::documents::shelf::{DocumentKind, INDEX_VERSION, Problem, Shelf, stamp};
use crate::tools::documents::words::Words;
use crate::tools::process::View;

/// How much of a file's start tells whether it is text.
const SNIFFED_BYTES: u64 = 8 * KIB as u64;
const LOWEST_PRIORITY: i32 = 19;

pub struct Indexer {
    view: Option<Arc<View>>,
    pub words: Words,
}

/// The shelf's files, in order. Indexes of files that have gone are removed.
pub fn survey(shelf: &Shelf) -> io::Result<Vec<String>> {
    // Listed first, so that the index of a file that comes meanwhile stays.
    let indexes = Vec::from_iter(fs::read_dir(&shelf.indexes).into_iter().flatten().flatten());
    let mut paths = Vec::new();
    folder::walk(&shelf.root, |path| {
        paths.push(path);
        // Boxes that share a folder may each add its last file.
        if paths.len() < 2 * FOLDER_FILES_MAX {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    paths.sort();
    let wanted: HashSet<_> = paths.iter().map(|path| shelf.index_path(path)).collect();
    for entry in indexes.iter().filter(|entry| !wanted.contains(&entry.path())) {
        let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        let is_being_written = entry.file_name().as_encoded_bytes().starts_with(b".")
            && age.is_some_and(|age| age < WORKER_WAIT_MAX);
        if !is_being_written {
            // Another worker may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(paths)
}

/// No link leads off the shelf, and a FIFO is not waited for.
fn open(shelf: &Shelf, path: &str) -> io::Result<(File, fs::Metadata)> {
    let dir = Dir::open_ambient_dir(&shelf.root, cap_std::ambient_authority())?;
    let mut options = OpenOptions::new();
    let file = dir.open_with(path, options.read(true).custom_flags(libc::O_NONBLOCK))?.into_std();
    match file.metadata()? {
        found if found.is_file() => Ok((file, found)),
        _ => Err(io::Error::other("it is not a plain file")),
    }
}

/// What is known of the file as it is now, if anything.
pub fn known(shelf: &Shelf, path: &str) -> Option<Result<Index, Problem>> {
    let (file, found) = match open(shelf, path) {
        Ok(opened) => opened,
        Err(error) => return Some(Err(error.into())),
    };
    shelf.current_index(path, &found).map(|index| usable(Index::new(index, file)))
}

fn usable(mut index: Index) -> Result<Index, Problem> {
    index.header.problem.take().map_or(Ok(index), Err)
}

/// Whether it would be of any use to read the file now.
pub fn is_due(known: &Option<Result<Index, Problem>>) -> bool {
    matches!(known, None | Some(Err(Problem { may_pass: true, .. })))
}

impl Indexer {
    pub fn new(view: Option<Arc<View>>) -> Self {
        Self { view, words: Words::new() }
    }

    /// False if the time ran out first.
    pub async fn index_all(&mut self, shelf: &Shelf) -> io::Result<bool> {
        // Watches and commands come first.
        let _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
        let (started, paths) = (Instant::now(), survey(shelf)?);
        let (new, tried): (Vec<_>, Vec<_>) =
            paths.iter().partition(|it| known(shelf, it).is_none());
        for path in new {
            if started.elapsed() > INDEX_PASS {
                return Ok(false);
            }
            if_found(self.make_index(shelf, path).await)?;
        }
        // These get one more try, and never keep the indexer going.
        for path in tried.into_iter().filter(|path| is_due(&known(shelf, path))) {
            if started.elapsed() <= INDEX_PASS {
                if_found(self.make_index(shelf, path).await)?;
            }
        }
        Ok(true)
    }

    /// Makes it if need be.
    pub async fn index(&mut self, shelf: &Shelf, path: &str) -> Result<Index, Problem> {
        let mut found = known(shelf, path);
        if is_due(&found) {
            let (file, as_read) = self.make_index(shelf, path).await?;
            // Not by the file as it is now, since a log may have grown meanwhile.
            found = shelf.current_index(path, &as_read).map(|it| usable(Index::new(it, file)));
        }
        found.unwrap_or_else(|| Err(Problem::passing("changed while it was read; try again")))
    }

    async fn make_index(&mut self, shelf: &Shelf, path: &str) -> io::Result<(File, fs::Metadata)> {
        let (file, found) = open(shelf, path)?;
        let mut draft = self.draft(path, &file).await.unwrap_or_else(|problem| {
            let mut draft = Draft::default();
            draft.header.problem = Some(problem);
            draft
        });
        (draft.header.version, draft.header.stamp) = (INDEX_VERSION, stamp(&found));
        draft.publish(&shelf.index_path(path))?;
        Ok((file, found))
    }

    async fn draft(&mut self, path: &str, mut file: &File) -> Result<Draft, Problem> {
        if let Some(kind) = DocumentKind::of(Path::new(path), file)? {
            let text = convert::convert(kind, file, self.view.as_deref()).await?;
            return Draft::of_document(kind, &text, &mut self.words);
        }
        let mut bytes = Vec::new();
        (&mut file).take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
        let is_binary = bytes.contains(&0) && Encoding::for_bom(&bytes).is_none();
        if is_binary || media_type("", &bytes).starts_with("image/") {
            return Err(Problem::lasting("is not text, PDF, docx or xlsx"));
        } else if file.metadata()?.len() > DOCUMENT_TEXT_BYTES_MAX as u64 {
            let limit = DOCUMENT_TEXT_BYTES_MAX / MIB;
            return Err(Problem::lasting(format!(
                "is too large to search: the limit is {limit} MiB of text"
            )));
        }
        file.take(DOCUMENT_TEXT_BYTES_MAX as u64).read_to_end(&mut bytes)?;
        Ok(Draft::of_text(&bytes, &mut self.words))
    }
}
