//! Finds values in a JSON document by their place, without holding the document or its strings.
//!
//! Clients resend their whole history, and only its last message matters. A parser that builds
//! strings would hold each attachment, and would refuse the lone surrogates that browsers emit.

mod string;

use std::io::{self, BufReader, Read};

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::limits::JSON_DEPTH_MAX;
use crate::limits::web::{FIELD_BYTES_MAX, KEY_BYTES_MAX};
use crate::record::unescape;
use crate::store::ReadSeek;
use crate::web::http::failure::Failure;

pub use string::StringReader;

/// Where a value stands in the document.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    start: u64,
    end: u64,
    first: u8,
}

impl Value {
    pub fn is_string(&self) -> bool {
        self.first == b'"'
    }

    pub fn is_list(&self) -> bool {
        self.first == b'['
    }

    pub fn is_object(&self) -> bool {
        self.first == b'{'
    }
}

pub struct Scanner<'a> {
    reader: &'a mut dyn ReadSeek,
    at: u64,
}

impl<'a> Scanner<'a> {
    /// Checks the whole document, which must be an object.
    pub fn open(reader: &'a mut dyn ReadSeek) -> Result<(Self, Value), Failure> {
        let has_bom = reader.fill_buf()?.starts_with("\u{feff}".as_bytes());
        check_utf8(reader)?;
        let (mut scanner, start) =
            (Self { at: reader.stream_position()?, reader }, if has_bom { 3 } else { 0 });
        scanner.go_to(start)?;
        // First, as it bounds the depth.
        let root = scanner.value()?;
        scanner.go_to(start)?;
        let checked =
            serde_json::from_reader::<_, IgnoredAny>(BufReader::new(&mut *scanner.reader));
        checked.map_err(|cause| {
            Failure::bad_request(format!("the body is not valid JSON: {cause}"))
        })?;
        scanner.at = scanner.reader.stream_position()?;
        let root = root
            .filter(Value::is_object)
            .ok_or_else(|| Failure::bad_request("the body must be a JSON object"))?;
        Ok((scanner, root))
    }

    /// The named members of an object. Null counts as absent, and what is no object has none.
    pub fn fields<const N: usize>(
        &mut self,
        object: Value,
        names: [&str; N],
    ) -> Result<[Option<Value>; N], Failure> {
        let mut found = [None; N];
        self.go_to(object.start + 1)?;
        while object.is_object()
            && let Some(key) = self.value()?
        {
            let is_short = key.end - key.start <= KEY_BYTES_MAX;
            let name = is_short.then(|| self.text(key, "a key")).transpose()?;
            let value = self.value()?.filter(|value| value.first != b'n');
            if let Some(index) = names.iter().position(|wanted| name.as_deref() == Some(wanted)) {
                found[index] = value;
            }
        }
        Ok(found)
    }

    /// Visits a list's items. What is no list has none.
    pub fn each(
        &mut self,
        list: Value,
        mut visit: impl FnMut(&mut Self, Value) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.go_to(list.start + 1)?;
        while list.is_list()
            && let Some(item) = self.value()?
        {
            visit(self, item)?;
            self.go_to(item.end)?;
        }
        Ok(())
    }

    pub fn last(&mut self, list: Value) -> Result<Option<Value>, Failure> {
        let mut last = None;
        self.each(list, |_, item| {
            last = Some(item);
            Ok(())
        })?;
        Ok(last)
    }

    /// A short string. `name` is for the error.
    pub fn text(&mut self, value: Value, name: &str) -> Result<String, Failure> {
        if !value.is_string() {
            return Err(Failure::bad_request(format!("{name} must be a string")));
        }
        let raw = self.raw(value, name)?;
        Ok(unescape(&raw[1..raw.len() - 1]))
    }

    pub fn optional_text(
        &mut self,
        value: Option<Value>,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        value.map(|value| self.text(value, name)).transpose()
    }

    /// A number, a switch or a keyword. Free text needs [`Scanner::text`].
    pub fn optional<T: DeserializeOwned>(
        &mut self,
        value: Option<Value>,
        name: &str,
    ) -> Result<Option<T>, Failure> {
        let Some(value) = value else { return Ok(None) };
        let text = self.raw(value, name)?;
        crate::record::json::check_value_count(&text)
            .map_err(|excess| Failure::too_large(format!("{name} has {excess}")))?;
        serde_json::from_str(&text)
            .map_err(|cause| Failure::bad_request(format!("{name} is malformed: {cause}")))
    }

    fn raw(&mut self, value: Value, name: &str) -> Result<String, Failure> {
        if value.end - value.start > FIELD_BYTES_MAX {
            return Err(Failure::too_large(format!(
                "{name} is longer than the limit of {FIELD_BYTES_MAX} bytes"
            )));
        }
        self.go_to(value.start)?;
        self.at = value.end;
        Ok(io::read_to_string(self.reader.take(value.end - value.start))?)
    }

    fn go_to(&mut self, at: u64) -> io::Result<()> {
        self.reader.seek_relative(at as i64 - self.at as i64)?;
        self.at = at;
        Ok(())
    }

    /// Passes the next value. `None` at the end of its list or object, or of the input.
    fn value(&mut self) -> Result<Option<Value>, Failure> {
        let first =
            self.pass_until(|bytes| bytes.iter().position(|byte| !b" \t\r\n,:".contains(byte)))?;
        let Some(first) = first.filter(|first| !b"]}".contains(first)) else { return Ok(None) };
        let start = self.at;
        if b"\"[{".contains(&first) {
            self.pass_nested()?;
        } else {
            self.pass_until(|bytes| bytes.iter().position(|byte| b" \t\r\n,]}".contains(byte)))?;
        }
        Ok(Some(Value { start, end: self.at, first }))
    }

    fn pass_nested(&mut self) -> Result<(), Failure> {
        let mut depth = 0;
        while let Some(mark) =
            self.pass_until(|bytes| bytes.iter().position(|byte| b"\"[]{}".contains(byte)))?
        {
            self.pass_byte()?;
            match mark {
                b'"' => self.pass_string()?,
                b'[' | b'{' => depth += 1,
                _ => depth -= 1,
            }
            if depth > JSON_DEPTH_MAX {
                return Err(Failure::bad_request(format!(
                    "the body is nested more than {JSON_DEPTH_MAX} deep"
                )));
            }
            if depth == 0 {
                break;
            }
        }
        Ok(())
    }

    fn pass_string(&mut self) -> io::Result<()> {
        while self.pass_until(|bytes| memchr::memchr2(b'"', b'\\', bytes))? == Some(b'\\') {
            self.pass_byte()?;
            self.pass_byte()?;
        }
        self.pass_byte()
    }

    fn pass_byte(&mut self) -> io::Result<()> {
        let passed = self.reader.fill_buf()?.len().min(1);
        self.reader.consume(passed);
        self.at += passed as u64;
        Ok(())
    }

    /// Stops before the first byte that `find` points at, and returns it.
    fn pass_until(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> io::Result<Option<u8>> {
        loop {
            let bytes = self.reader.fill_buf()?;
            let found = find(bytes).map(|index| (index, bytes[index]));
            let passed = found.map_or(bytes.len(), |(index, _)| index);
            self.reader.consume(passed);
            self.at += passed as u64;
            if found.is_some() || passed == 0 {
                return Ok(found.map(|(_, byte)| byte));
            }
        }
    }
}

fn check_utf8(reader: &mut dyn ReadSeek) -> Result<(), Failure> {
    let mut at = 0;
    loop {
        // Seeking refills the buffer from a character that it had cut in two.
        reader.seek(io::SeekFrom::Start(at))?;
        match str::from_utf8(reader.fill_buf()?)
            .map_or_else(|error| Err(error.valid_up_to()), |text| Ok(text.len()))
        {
            Ok(0) => return Ok(()),
            Err(0) => {
                return Err(Failure::bad_request(format!(
                    "the body is not valid UTF-8 at byte {at}"
                )));
            }
            Ok(valid) | Err(valid) => at += valid as u64,
        }
    }
}
