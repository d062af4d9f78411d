//! One tool call, from its first piece to the verdict on whether it may run.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use struson::reader::{JsonReader, JsonStreamReader, ReaderError, ReaderSettings, ValueType};

use super::json::{self, Field};
use crate::limits::model::CALL_LABEL_BYTES_MAX;
use crate::limits::{JSON_DEPTH_MAX, MIB, TEXT_BYTES_MAX};
use crate::model::Output;
use crate::record::Unescaper;
use crate::store::{ReadSeek, Spool};

pub struct PendingCall {
    /// Where the server says it stands, if it says.
    pub index: Option<u64>,
    /// Another index, under which a piece came that could only be this call's.
    pub borrowed_index: Option<u64>,
    pub id: String,
    pub name: String,
    /// The server has said that nothing more of it will come.
    pub closed: bool,
    /// Gemini's signature, which must go back on the same call.
    pub extra_content: Option<String>,
    pub fault: Option<String>,
    pub arguments: Spool,
    spool_dir: Arc<Path>,
    unescaper: Unescaper,
    nesting: Nesting,
    checksum: crc32fast::Hasher,
    /// Each piece holds all the earlier ones again.
    restates: bool,
}

impl PendingCall {
    pub fn new(index: Option<u64>, spool_dir: Arc<Path>) -> Self {
        Self {
            index,
            borrowed_index: None,
            id: String::new(),
            name: String::new(),
            closed: false,
            extra_content: None,
            fault: None,
            arguments: Spool::new(spool_dir.clone()),
            spool_dir,
            unescaper: Unescaper::default(),
            nesting: Nesting::default(),
            checksum: crc32fast::Hasher::new(),
            restates: false,
        }
    }

    pub fn has_arguments(&self) -> bool {
        self.arguments.bytes() > 0
    }

    /// Whether every bracket of the arguments has been closed.
    pub fn looks_whole(&self) -> bool {
        self.has_arguments() && self.nesting.depth == 0 && !self.nesting.in_string
    }

    pub fn is_half_written(&self) -> bool {
        self.nesting.depth > 0
    }

    /// Whether it has no arguments, or the empty object with which some servers announce them.
    pub fn is_hollow(&self) -> bool {
        !self.has_arguments() || self.is_repeated_by("{}")
    }

    /// Whether arguments that do not say whose they are could be this call's.
    pub fn awaits_arguments(&self) -> bool {
        !self.closed && !self.looks_whole()
    }

    /// Whether it got arguments that may have been meant for `other`.
    pub fn holds_strays_of(&self, other: &Self) -> bool {
        let is_broken = || self.arguments.in_memory().is_some_and(|it| !json::is_document(it));
        self.has_arguments() && (self.name.is_empty() || self.index == other.index && is_broken())
    }

    /// Whether it is `earlier` told again, perhaps spelt otherwise, and not a second call.
    pub fn echoes(&self, earlier: &Self) -> bool {
        let value = |call: &Self| serde_json::from_slice::<Value>(call.arguments.in_memory()?).ok();
        let same_id = !self.id.is_empty() && self.id == earlier.id;
        let same_arguments = || {
            self.checksum.clone().finalize() == earlier.checksum.clone().finalize()
                || value(self).is_some_and(|own| Some(own) == value(earlier))
        };
        (self.index, &self.name) == (earlier.index, &earlier.name)
            && (same_id || self.id.is_empty())
            && (same_id && self.is_hollow() || same_arguments())
    }

    /// Decodes a piece of the arguments: part of a string as it should be, or the object itself.
    pub fn decode(&mut self, arguments: Field<'_>, piece: &mut String) {
        piece.clear();
        match arguments {
            Some(raw) if !raw.get().starts_with('"') => piece.push_str(raw.get()),
            _ => _ = self.unescaper.append(json::escaped(arguments).unwrap_or_default(), piece),
        }
    }

    pub fn is_repeated_by(&self, piece: &str) -> bool {
        let piece = piece.trim_start().as_bytes();
        self.looks_whole()
            && piece.len() as u64 == self.arguments.bytes()
            && crc32fast::hash(piece) == self.checksum.clone().finalize()
    }

    pub fn push(&mut self, mut piece: &str) {
        // Some servers send the whole again at the end, and some begin or end with an empty object.
        let is_filler = self.looks_whole() && matches!(piece, "{}" | "null");
        if self.fault.is_some() || is_filler || self.is_repeated_by(piece) {
            return;
        }
        if let Some(news) = self.after_restatement(piece) {
            (piece, self.restates) = (news, true);
        }
        if piece.starts_with('{') && self.is_repeated_by("{}") {
            self.forget_arguments();
        }
        if !self.has_arguments() {
            piece = if piece.trim() == "null" { "" } else { piece.trim_start() };
        }
        if self.arguments.bytes() + piece.len() as u64 > TEXT_BYTES_MAX as u64 {
            self.forget_arguments();
            let limit = TEXT_BYTES_MAX / MIB;
            self.fault = Some(format!("its arguments are longer than the limit of {limit} MiB"));
            return;
        }
        self.nesting.follow(piece);
        self.checksum.update(piece.as_bytes());
        self.arguments.push(piece.as_bytes());
    }

    /// What a piece adds, if it begins with all that came before. Where a value is due, it could
    /// as well be a nested object.
    fn after_restatement<'a>(&self, piece: &'a str) -> Option<&'a str> {
        let is_possible = self.is_half_written() && (self.restates || !self.nesting.awaits_value);
        let (old, news) = piece.split_at_checked(self.arguments.bytes() as usize)?;
        (is_possible && crc32fast::hash(old.as_bytes()) == self.checksum.clone().finalize())
            .then_some(news)
    }

    pub fn forget_arguments(&mut self) {
        self.nesting = Nesting::default();
        self.arguments = Spool::new(self.spool_dir.clone());
        self.checksum.reset();
    }

    pub async fn judge(mut self) -> io::Result<Output<'static>> {
        if self.name.is_empty() {
            self.fault.get_or_insert_with(|| "it names no tool".to_owned());
        }
        // A proxy may encode the arguments a second time.
        if let Some(Ok(inner)) = self.arguments.in_memory().map(serde_json::from_slice::<String>) {
            self.forget_arguments();
            self.push(&inner);
        }
        if !self.has_arguments() {
            self.arguments.push(b"{}");
        }
        if self.fault.is_none() {
            self.fault = self.arguments.read_with(fault_in).await??;
        }
        let Self { id, name, arguments, fault, .. } = self;
        Ok(match fault {
            None => Output::Call { id, name, arguments },
            Some(fault) => {
                Output::BadCall { id, name, cause: format!("The call was not run: {fault}.") }
            }
        })
    }
}

/// An id or a name, which may have been sent as a number.
pub fn label(field: Field<'_>) -> Option<String> {
    let number = || json::count(field).map(|number| number.to_string());
    let text = json::read::<String>(field).or_else(number)?;
    let text = text[..text.floor_char_boundary(CALL_LABEL_BYTES_MAX)].trim();
    (!text.is_empty()).then(|| text.to_owned())
}

fn fault_in(arguments: &mut dyn ReadSeek) -> io::Result<Option<String>> {
    let settings = ReaderSettings {
        track_path: false,
        max_nesting_depth: Some(JSON_DEPTH_MAX),
        ..ReaderSettings::default()
    };
    let mut reader = JsonStreamReader::new_custom(arguments, settings);
    if !matches!(reader.peek(), Ok(ValueType::Object)) {
        return Ok(Some("its arguments are not a JSON object".to_owned()));
    }
    match reader.skip_value().and_then(|()| reader.consume_trailing_whitespace()) {
        Ok(()) => Ok(None),
        Err(ReaderError::IoError { error, .. }) => Err(error),
        Err(cause) => Ok(Some(format!("its arguments are not whole, valid JSON ({cause})"))),
    }
}

#[derive(Default)]
struct Nesting {
    depth: u32,
    in_string: bool,
    after_backslash: bool,
    awaits_value: bool,
}

impl Nesting {
    fn follow(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                self.awaits_value = !self.in_string && matches!(byte, b':' | b'[' | b',');
            }
        }
    }
}
