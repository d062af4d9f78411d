//! A Word document as text: a line for each paragraph or table row, with tracked changes accepted.
//!
//! The file has no pages. They are taken from its page breaks, and from the marks that Word leaves
//! where it last broke a page.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::Failure;
use super::symbol::{SYMBOL_CODES, symbol};

/// Deleted and moved text, earlier formatting, tab stops, and a text box's second copy.
const SKIPPED: [&str; 7] =
    ["del", "moveFrom", "pPrChange", "rPrChange", "sectPrChange", "tabs", "Fallback"];
/// The parts beside the body, by how their names begin.
const NOTES: [&str; 4] = ["word/footnotes", "word/endnotes", "word/header", "word/footer"];

pub fn convert(input: File, out: &mut impl Write) -> Result<(), Failure> {
    let mut archive = ZipArchive::new(BufReader::new(input))?;
    let mut parts = Vec::from_iter(archive.file_names().flatten().map(String::from));
    parts.retain(|name| name.ends_with(".xml"));
    parts.sort();
    let body = parts.iter().find(|name| name.starts_with("word/document"));
    let mut text = Text { out, state: State::default() };
    text.read(BufReader::new(archive.by_name(body.ok_or("it has no document")?)?))?;
    for name in parts.iter().filter(|name| NOTES.iter().any(|start| name.starts_with(start))) {
        text.state = State { is_note: true, ..State::default() };
        text.read(BufReader::new(archive.by_name(name)?))?;
    }
    Ok(write!(text.out, "\x0c")?)
}

struct Text<'a, W> {
    out: &'a mut W,
    state: State,
}

#[derive(Default)]
struct State {
    is_note: bool,
    in_text: bool,
    /// How many table cells are open.
    cells: u32,
    in_paragraph_properties: bool,
    page_has_text: bool,
    /// Word marks a break in every cell of the row.
    row_has_broken: bool,
    /// The paragraph ends a section, and the next one starts a page.
    ends_page: bool,
    is_raised: bool,
    was_raised: bool,
    is_symbol_font: bool,
    is_listed: bool,
    /// What parts the next text from the last, within a row.
    gap: &'static str,
}

impl<W: Write> Text<'_, W> {
    fn read(&mut self, xml: impl BufRead) -> Result<(), Failure> {
        let (mut reader, mut buffer, mut skipped) =
            (Reader::from_reader(xml), Vec::new(), Vec::new());
        reader.config_mut().expand_empty_elements = true;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Start(tag) if SKIPPED.contains(&tag.local_name().as_ref()) => {
                    reader.read_to_end_into(tag.name(), &mut skipped)?;
                }
                Event::Start(tag) => self.open(&tag)?,
                Event::End(tag) => self.close(tag.local_name().as_ref())?,
                Event::Text(text) if self.state.in_text => self.write(&text)?,
                Event::CData(text) if self.state.in_text => self.write(&text)?,
                Event::GeneralRef(name) if self.state.in_text => match name.resolve_char_ref()? {
                    Some(character) => self.write(&character.to_string())?,
                    None => self.write(resolve_predefined_entity(&name).unwrap_or_default())?,
                },
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    fn open(&mut self, tag: &BytesStart) -> Result<(), Failure> {
        let attribute = |name: &str| {
            let mut all = tag.attributes().flatten();
            all.find(|it| it.key.local_name().as_ref() == name).map(|it| it.value.into_owned())
        };
        let (state, value) = (&mut self.state, || attribute("val").unwrap_or_default());
        match tag.local_name().as_ref() {
            "t" => state.in_text = true,
            "r" => (state.is_raised, state.is_symbol_font) = (false, false),
            "pPr" => state.in_paragraph_properties = true,
            "tr" => state.row_has_broken = false,
            "tc" => state.cells += 1,
            "numId" => state.is_listed = value() != "0",
            "vertAlign" => state.is_raised = value() == "superscript",
            "rFonts" => state.is_symbol_font = attribute("ascii").is_some_and(|it| it == "Symbol"),
            "sectPr" => state.ends_page = state.in_paragraph_properties,
            "type" if value() == "continuous" => state.ends_page = false,
            "tab" => self.write(" ")?,
            "noBreakHyphen" => self.write("-")?,
            "sym" => {
                let code = attribute("char").and_then(|it| u32::from_str_radix(&it, 16).ok());
                let known = code.filter(|_| attribute("font").is_some_and(|it| it == "Symbol"));
                self.write(&known.and_then(char::from_u32).map_or('\u{fffd}', symbol).to_string())?;
            }
            // The parts of an equation.
            "sup" => self.write("^")?,
            "den" => self.write("/")?,
            "br" if attribute("type").is_some_and(|it| it == "page") => self.break_page()?,
            "br" | "cr" => self.end_line()?,
            "pageBreakBefore" if matches!(&*value(), "0" | "false" | "off") => {}
            "pageBreakBefore" | "lastRenderedPageBreak"
                if state.page_has_text && !(state.cells > 0 && state.row_has_broken) =>
            {
                self.break_page()?
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<(), Failure> {
        let state = &mut self.state;
        match name {
            "t" => state.in_text = false,
            "pPr" => state.in_paragraph_properties = false,
            "p" => {
                (state.is_listed, state.was_raised) = (false, false);
                match std::mem::take(&mut state.ends_page) {
                    true => self.break_page()?,
                    false => self.end_line()?,
                }
            }
            "tc" => {
                (state.cells, state.gap) = (state.cells.saturating_sub(1), "");
                write!(self.out, "\t")?;
            }
            "tr" => self.end_line()?,
            _ => {}
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), Failure> {
        match self.state.cells {
            0 => writeln!(self.out)?,
            _ => self.state.gap = " ",
        }
        Ok(())
    }

    fn break_page(&mut self) -> Result<(), Failure> {
        if !self.state.is_note {
            (self.state.page_has_text, self.state.row_has_broken) = (false, true);
            write!(self.out, "\x0c")?;
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> Result<(), Failure> {
        let state = &mut self.state;
        let bullet = if std::mem::take(&mut state.is_listed) { "- " } else { "" };
        // Without a caret, 10^6 would read as 106.
        let caret = if state.is_raised && !state.was_raised { "^" } else { "" };
        let shown = text.chars().map(|character| match character {
            _ if SYMBOL_CODES.contains(&character) => symbol(character),
            _ if character.is_control() => ' ',
            _ if state.is_symbol_font && character <= '\u{ff}' => symbol(character),
            _ => character,
        });
        let shown: String = shown.collect();
        write!(self.out, "{}{bullet}{caret}{shown}", std::mem::take(&mut state.gap))?;
        state.was_raised = state.is_raised;
        state.page_has_text |= !text.trim().is_empty();
        Ok(())
    }
}
