//! A folder of files with the folder of their indexes, and what an index says of its file.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::folder::{LabFolder, NAME};
use crate::limits::KIB;
use crate::record::sha256_hex;

/// Raised whenever the same file would give another index, so that all are made again.
pub const INDEX_VERSION: u32 = 1;
pub const APPROXIMATE_PAGES: &str = "page numbers in a docx file are approximate";
const HEADER_BYTES_MAX: usize = 4 * KIB;
const MEDIA: &str = "png jpg jpeg gif webp heic tif tiff bmp mp3 wav m4a mp4 mov avi webm";

#[derive(Clone, Serialize, Deserialize)]
pub struct Shelf {
    pub(super) root: PathBuf,
    pub(super) indexes: PathBuf,
    /// What a path on it begins with, for the agent.
    pub(super) prefix: String,
}

/// What takes a converter to read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DocumentKind {
    Pdf,
    Docx,
    Xlsx,
}

/// The first line of an index.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    /// Of the file as it was read.
    pub stamp: String,
    /// `None` for text, whose passages are read from the file itself.
    pub kind: Option<DocumentKind>,
    pub encoding: String,
    pub pages: u32,
    pub pages_without_text: u32,
    pub passages: u32,
    pub postings: u64,
    pub problem: Option<Problem>,
}

/// Why a file has no text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    /// Completes a sentence about the file.
    pub cause: String,
    /// It lies with the box and not with the file, so it is tried again.
    pub may_pass: bool,
}

/// Whether a file can be searched, for a listing.
#[derive(Serialize)]
pub struct Status {
    /// `ready`, `waiting` or `unreadable`.
    search: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pages_without_text: Option<u32>,
}

/// By its name, whether it is a picture or a recording, which nobody expects a search to read.
pub fn is_media(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    MEDIA.split(' ').any(|known| known.eq_ignore_ascii_case(extension))
}

impl DocumentKind {
    /// Blocks.
    pub fn of(path: &Path, file: &File) -> io::Result<Option<Self>> {
        let mut start = [0; 5];
        file.read_at(&mut start, 0)?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match extension.to_str() {
            _ if start == *b"%PDF-" => Some(Self::Pdf),
            Some("pdf") => Some(Self::Pdf),
            Some("docx" | "docm") => Some(Self::Docx),
            Some("xlsx" | "xlsm") => Some(Self::Xlsx),
            _ => None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pdf => "PDF",
            Self::Docx => "docx",
            Self::Xlsx => "xlsx",
        }
    }
}

impl Problem {
    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_pass: false }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_pass: true }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::passing(format!("could not be read: {error}"))
    }
}

/// Changes whenever the file does.
pub fn stamp(file: &Metadata) -> String {
    format!("{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Shelf {
    pub fn of_lab(lab: &LabFolder) -> Self {
        Self {
            root: lab.root.clone(),
            indexes: lab.cache.join("index"),
            prefix: format!("{NAME}/"),
        }
    }

    pub fn of_thread(root: PathBuf, indexes: PathBuf) -> Self {
        Self { root, indexes, prefix: String::new() }
    }

    pub fn is_lab_folder(&self) -> bool {
        !self.prefix.is_empty()
    }

    pub(super) fn index_path(&self, path: &str) -> PathBuf {
        self.indexes.join(&sha256_hex(&[path])[..32])
    }

    /// The index of the file as it is now, with its header and that line's length. Blocks.
    pub(super) fn current_index(&self, path: &str, file: &Metadata) -> Option<(File, Header, u64)> {
        let (index, mut line) = (File::open(self.index_path(path)).ok()?, Vec::new());
        let start = (&index).take(HEADER_BYTES_MAX as u64);
        BufReader::with_capacity(KIB, start).read_until(b'\n', &mut line).ok()?;
        let header: Header = serde_json::from_slice(&line).ok()?;
        let is_current = header.version == INDEX_VERSION && header.stamp == stamp(file);
        is_current.then_some((index, header, line.len() as u64))
    }

    /// Blocks.
    pub fn status(&self, path: &str, file: &Metadata) -> Status {
        let header = self.current_index(path, file).map(|(_, header, _)| header);
        let search = match &header {
            None => "waiting",
            Some(Header { problem: None, .. }) => "ready",
            Some(_) => "unreadable",
        };
        let Header { problem, pages, pages_without_text, .. } = header.unwrap_or_default();
        let [pages, pages_without_text] = [pages, pages_without_text].map(|n| (n > 0).then_some(n));
        Status { search, problem: problem.map(|it| it.cause), pages, pages_without_text }
    }
}
