//! Reads server-sent events from bytes that may be cut anywhere.

use std::time::Duration;

use crate::limits::model::{EVENT_ID_BYTES_MAX, EVENT_KEPT_BYTES};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Longer than any field or event name that means something; the rest is dropped.
type Name = heapless::Vec<u8, 64>;

#[derive(Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// Empty if the event has none.
    pub name: &'a [u8],
    pub data: &'a [u8],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event is longer than the limit of {0} bytes")]
pub struct TooLong(usize);

/// The part of a line that comes next.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Field,
    Name,
    Data,
    Id,
    Retry,
    Ignored,
}

/// What a server has said about taking its stream up again after a break.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// That of the last whole event that had one. Empty if there is none.
    pub id: Vec<u8>,
    /// How long to wait first.
    pub retry: Option<Duration>,
}

/// Holds one event's data and the bookmark: comments and other fields pass through.
pub struct Parser {
    data_bytes_max: usize,
    part: Part,
    field: Name,
    name: Name,
    /// Each finished line ends in a line feed.
    data: Vec<u8>,
    /// The value of the `id` or `retry` line being read.
    value: Vec<u8>,
    /// It counts only once its event is whole, or a break would lose that event.
    next_id: Option<Vec<u8>>,
    pub bookmark: Bookmark,
    after_colon: bool,
    after_cr: bool,
    delivered: bool,
    is_whole: fn(&[u8]) -> bool,
}

impl Parser {
    pub fn new(data_bytes_max: usize) -> Self {
        Self {
            data_bytes_max,
            part: Part::Field,
            field: Name::new(),
            name: Name::new(),
            data: Vec::new(),
            value: Vec::new(),
            next_id: None,
            bookmark: Bookmark::default(),
            after_colon: false,
            after_cr: false,
            delivered: false,
            is_whole: |_| false,
        }
    }

    /// For servers that leave out the blank line: an event also ends after a first line of data
    /// that `is_whole`.
    pub fn ending_early_if(self, is_whole: fn(&[u8]) -> bool) -> Self {
        Self { is_whole, ..self }
    }

    /// Forgets the event that a break cut short, and keeps the bookmark.
    pub fn restart(&mut self) {
        let (bookmark, is_whole) = (std::mem::take(&mut self.bookmark), self.is_whole);
        *self = Self { bookmark, is_whole, ..Self::new(self.data_bytes_max) };
    }

    /// Takes bytes from the front of `input` until an event is whole. `None`: all are taken.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event<'_>>, TooLong> {
        self.forget_delivered();
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            if !matches!(first, b'\r' | b'\n') && self.lacks_only_its_blank_line() {
                return Ok(self.deliver());
            }
            let end = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
            self.extend_line(&input[..end])?;
            let Some((&ending, rest)) = input[end..].split_first() else { break };
            (*input, self.after_cr) = (rest, ending == b'\r');
            if self.end_line()? {
                return Ok(self.deliver());
            }
        }
        *input = &[];
        Ok(None)
    }

    /// What the stream's end left open. It may be cut short, or only lack its blank line.
    pub fn unfinished(&mut self) -> Option<Event<'_>> {
        self.forget_delivered();
        self.deliver()
    }

    /// The data of the event just given, without a copy.
    pub fn into_data(self) -> Vec<u8> {
        self.data
    }

    fn extend_line(&mut self, mut bytes: &[u8]) -> Result<(), TooLong> {
        if self.part == Part::Field {
            let colon = memchr::memchr(b':', bytes);
            extend_name(&mut self.field, &bytes[..colon.unwrap_or(bytes.len())]);
            let Some(colon) = colon else { return Ok(()) };
            self.begin_value();
            bytes = &bytes[colon + 1..];
        }
        if !bytes.is_empty() && std::mem::take(&mut self.after_colon) {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        match self.part {
            Part::Data if self.data.len() + bytes.len() > self.data_bytes_max => {
                return Err(TooLong(self.data_bytes_max));
            }
            Part::Data => self.data.extend_from_slice(bytes),
            Part::Name => extend_name(&mut self.name, bytes),
            Part::Id | Part::Retry if self.value.len() + bytes.len() <= EVENT_ID_BYTES_MAX => {
                self.value.extend_from_slice(bytes);
            }
            Part::Id | Part::Retry => self.part = Part::Ignored,
            Part::Field | Part::Ignored => {}
        }
        Ok(())
    }

    fn lacks_only_its_blank_line(&self) -> bool {
        self.part == Part::Field
            && self.field.is_empty()
            && memchr::memchr(b'\n', &self.data)
                .is_some_and(|end| end + 1 == self.data.len() && (self.is_whole)(&self.data[..end]))
    }

    fn begin_value(&mut self) {
        self.after_colon = true;
        self.value.clear();
        self.part = match self.field.strip_prefix(BOM).unwrap_or(&self.field) {
            b"data" => Part::Data,
            b"event" => Part::Name,
            b"id" => Part::Id,
            b"retry" => Part::Retry,
            // llama-server has reported failures in a field of this name, and then ended normally.
            b"error" => {
                self.name.clear();
                extend_name(&mut self.name, b"error");
                Part::Data
            }
            _ => Part::Ignored,
        };
        if self.part == Part::Name {
            self.name.clear();
        }
    }

    /// Returns whether the line ended an event.
    fn end_line(&mut self) -> Result<bool, TooLong> {
        if self.part == Part::Field && self.field.is_empty() {
            if let Some(id) = self.next_id.take() {
                // Swapped, so that the old buffer is used again.
                self.value = std::mem::replace(&mut self.bookmark.id, id);
            }
            if self.data.is_empty() {
                self.name.clear();
            }
            return Ok(!self.data.is_empty());
        }
        if self.part == Part::Field {
            self.extend_line(b":")?;
        }
        match self.part {
            Part::Data => self.data.push(b'\n'),
            Part::Id => self.next_id = Some(std::mem::take(&mut self.value)),
            Part::Retry => {
                let millis = str::from_utf8(&self.value).ok().and_then(|it| it.parse().ok());
                self.bookmark.retry = millis.map(Duration::from_millis).or(self.bookmark.retry);
            }
            Part::Field | Part::Name | Part::Ignored => {}
        }
        self.part = Part::Field;
        self.field.clear();
        Ok(false)
    }

    fn deliver(&mut self) -> Option<Event<'_>> {
        self.delivered = true;
        let data = self.data.strip_suffix(b"\n").unwrap_or(&self.data);
        (!self.data.is_empty()).then_some(Event { name: &self.name, data })
    }

    fn forget_delivered(&mut self) {
        if std::mem::take(&mut self.delivered) {
            self.name.clear();
            self.data.clear();
            self.data.shrink_to(EVENT_KEPT_BYTES);
        }
    }
}

fn extend_name(name: &mut Name, bytes: &[u8]) {
    let room = name.capacity() - name.len();
    name.extend(bytes.iter().copied().take(room));
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_bookmark_is_that_of_the_last_whole_event() {
        let stream = b"id: a\nretry: 250\ndata: \n\nretry: soon\nid: b\r\n\r\nid: c\ndata: cut sh";
        for step in 1..=stream.len() {
            let mut parser = Parser::new(100);
            for mut piece in stream.chunks(step) {
                while parser.next(&mut piece).unwrap().is_some() {}
            }
            parser.restart();
            assert_eq!(parser.next(&mut &b"data: new\n\n"[..]).unwrap().unwrap().data, b"new");
            let retry = Some(Duration::from_millis(250));
            assert_eq!(parser.bookmark, Bookmark { id: b"b".into(), retry });
        }
    }

    fn parse(stream: &[u8], step: usize, limit: usize) -> Result<Vec<(String, String)>, TooLong> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut parser = Parser::new(limit);
        let mut events = Vec::new();
        for mut piece in stream.chunks(step) {
            while let Some(event) = parser.next(&mut piece)? {
                events.push((event.name.to_vec(), event.data.to_vec()));
            }
        }
        Ok(events.iter().map(|(name, data)| (text(name), text(data))).collect())
    }

    #[test]
    fn legal_spellings_give_one_event_at_any_split() {
        for (stream, name, data) in [
            (": wait\r\n\r\ndata:{}\r\n\r\n", "", "{}"),
            ("event: a\rdata: 1\rdata\rdata:  2\r\r", "a", "1\n\n 2"),
            ("\u{feff}data: é\n\n", "", "é"),
            ("event: lost\n\nid: 7\nretry: 1\ndata: a:b\n\n\n", "", "a:b"),
        ] {
            for step in 1..=stream.len() {
                let events = parse(stream.as_bytes(), step, 100).unwrap();
                assert_eq!(events, [(name.into(), data.into())], "{stream:?} by {step}");
            }
        }
    }

    #[test]
    fn only_data_counts_against_the_limit() {
        let comment = format!(":{}\ndata: 1234\n\n", "x".repeat(1000));
        assert_eq!(parse(comment.as_bytes(), 7, 4).unwrap().len(), 1);
        assert_eq!(parse(b"data: 12345", 1, 4), Err(TooLong(4)));
        assert_eq!(parse("data\n".repeat(9).as_bytes(), 1, 4), Err(TooLong(4)));
    }

    #[test]
    fn an_event_left_open_is_told_apart() {
        let mut parser = Parser::new(100);
        let mut input = &b"data: 1\n\ndata: 2\n"[..];
        assert_eq!(parser.next(&mut input).unwrap().unwrap().data, b"1");
        assert_eq!(parser.next(&mut input), Ok(None));
        assert_eq!(parser.unfinished().unwrap().data, b"2");
        assert_eq!(parser.unfinished(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn events_survive_any_line_ending_and_split(
            events in vec(("[a-z_]{0,9}", "[ :é🌧a-c\n]{0,20}"), 0..5),
            ending in select(&["\n", "\r", "\r\n"][..]),
            step in 1..40_usize,
        ) {
            let written = |(name, data): &(String, String)| {
                format!(": hi\nevent: {name}\ndata: {}\n\n", data.replace('\n', "\ndata: "))
            };
            let stream = events.iter().map(written).collect::<String>().replace('\n', ending);
            prop_assert_eq!(parse(stream.as_bytes(), step, 100).unwrap(), events);
        }

        #[test]
        fn the_split_never_matters(
            words in vec(select(&["data", "event", ":", " ", "\r", "\n", "é", "\u{feff}"][..]), 0..60),
            step in 1..9_usize,
        ) {
            let stream = words.concat().into_bytes();
            prop_assert_eq!(parse(&stream, step, 12), parse(&stream, 1000, 12));
        }
    }
}
