//! What a terminal would show of a program's output: no colours, and a line that was drawn many
//! times as it was drawn last. Clearing the whole screen clears nothing, as with a scrollback.

use anstyle_parse::state::{Action, State, state_change};
use memchr::{memchr, memchr3, memrchr};

use crate::limits::tools::{SCREEN_BYTES, SCREEN_COLUMNS};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;

#[derive(Default)]
pub struct Terminal {
    state: State,
    /// The first parameter of the escape sequence being read, and whether more may join it.
    parameter: (usize, bool),
    /// The latest lines, which the cursor can still reach.
    screen: Vec<u8>,
    cursor: usize,
    /// How much of the screen [`Terminal::news`] has given, and is still the same.
    reported: usize,
    is_redrawn: bool,
    /// Whether any text was drawn over or erased.
    pub has_overwritten: bool,
}

fn starts_character(byte: &u8) -> bool {
    byte & 0xc0 != 0x80
}

fn width(text: &[u8]) -> usize {
    text.iter().filter(|byte| starts_character(byte)).count()
}

/// The length of the first `columns` characters, or of all.
fn length_of(text: &[u8], columns: usize) -> usize {
    let mut starts = text.iter().enumerate().filter(|(_, byte)| starts_character(byte));
    starts.nth(columns).map_or(text.len(), |(at, _)| at)
}

impl Terminal {
    /// Call [`Terminal::scroll`] before the next piece.
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some((&first, rest)) = bytes.split_first() {
            // No sequence goes on past its line, or a stray one could swallow all that follows.
            if first == b'\n' {
                self.state = State::Ground;
            }
            match first {
                _ if first == ESCAPE || self.state != State::Ground => self.escaped(first),
                b'\r' => self.cursor = self.line_start(self.cursor),
                BACKSPACE => self.move_left(1),
                _ => {
                    let plain = memchr3(ESCAPE, b'\r', BACKSPACE, bytes).unwrap_or(bytes.len());
                    self.print(&bytes[..plain]);
                    bytes = &bytes[plain..];
                    continue;
                }
            }
            bytes = rest;
        }
    }

    fn print(&mut self, mut text: &[u8]) {
        while self.cursor < self.screen.len() && !text.is_empty() {
            let (line, rest) = text.split_at(memchr(b'\n', text).unwrap_or(text.len()));
            let covered = length_of(&self.screen[self.cursor..self.line_end()], width(line));
            self.replace(self.cursor, self.cursor + covered, line);
            self.cursor += line.len();
            text = rest;
            if !text.is_empty() {
                self.cursor = self.line_end();
                if self.cursor < self.screen.len() {
                    (self.cursor, text) = (self.cursor + 1, &text[1..]);
                }
            }
        }
        self.screen.extend_from_slice(text);
        self.cursor += text.len();
    }

    fn escaped(&mut self, byte: u8) {
        let (next, action) = state_change(self.state, byte);
        if next != State::Anywhere {
            self.state = next;
        }
        let (number, is_open) = self.parameter;
        match (action, byte) {
            (_, ESCAPE) => self.parameter = (0, true),
            (Action::Param, b'0'..=b'9') if is_open => {
                self.parameter.0 = SCREEN_COLUMNS.min(number * 10 + usize::from(byte - b'0'));
            }
            (Action::Param, _) => self.parameter.1 = false,
            (Action::CsiDispatch, _) => self.control(byte, number),
            _ => {}
        }
    }

    /// ECMA-48's cursor movements and erasures.
    fn control(&mut self, command: u8, number: usize) {
        let (start, end, count) = (self.line_start(self.cursor), self.line_end(), number.max(1));
        match (command, number) {
            (b'A'..=b'C' | b'E'..=b'G', _) => {
                let column = width(&self.screen[start..self.cursor]);
                match command {
                    b'A' | b'F' => (0..count).for_each(|_| self.move_up()),
                    b'B' | b'E' => (0..count).for_each(|_| self.move_down()),
                    _ => {}
                }
                self.move_to_column(match command {
                    b'C' => column + count,
                    b'E' | b'F' => 0,
                    b'G' => count - 1,
                    _ => column,
                });
            }
            (b'D', _) => self.move_left(count),
            (b'J', 0) => self.replace(self.cursor, self.screen.len(), b""),
            (b'K', 0) => self.replace(self.cursor, end, b""),
            (b'K', 1 | 2) => {
                self.replace(start, if number == 1 { self.cursor } else { end }, b"");
                self.cursor = start;
            }
            _ => {}
        }
    }

    fn line_start(&self, at: usize) -> usize {
        memrchr(b'\n', &self.screen[..at]).map_or(0, |end| end + 1)
    }

    fn line_end(&self) -> usize {
        memchr(b'\n', &self.screen[self.cursor..]).map_or(self.screen.len(), |at| self.cursor + at)
    }

    fn move_up(&mut self) {
        self.cursor = self.line_start(self.cursor).saturating_sub(1);
    }

    fn move_down(&mut self) {
        self.cursor = self.screen.len().min(self.line_end() + 1);
    }

    fn move_left(&mut self, count: usize) {
        for _ in 0..count {
            match self.screen[..self.cursor].iter().rposition(starts_character) {
                Some(at) if self.screen[at] != b'\n' => self.cursor = at,
                _ => return,
            }
        }
    }

    fn move_to_column(&mut self, column: usize) {
        let (start, end) = (self.line_start(self.cursor), self.line_end());
        let line = &self.screen[start..end];
        self.cursor = start + length_of(line, column);
        // A few bytes can ask for many spaces, so a screen that is far overfull gets none.
        if self.cursor == end && self.screen.len() < 4 * SCREEN_BYTES {
            let spaces = column.min(SCREEN_COLUMNS).saturating_sub(width(line));
            self.replace(end, end, &[b' '; SCREEN_COLUMNS][..spaces]);
            self.cursor += spaces;
        }
    }

    fn replace(&mut self, from: usize, to: usize, text: &[u8]) {
        if self.screen[from..to] == *text {
            return;
        }
        self.has_overwritten |= !self.screen[from..to].trim_ascii().is_empty();
        if from < self.reported {
            (self.reported, self.is_redrawn) = (self.line_start(from), true);
        }
        self.screen.splice(from..to, text.iter().copied());
    }

    /// Whether [`Terminal::news`] would begin by taking a line back, and can wait.
    pub fn is_only_redrawn(&self) -> bool {
        self.is_redrawn && self.screen.len() <= SCREEN_BYTES
    }

    /// What has changed since the last call, and whether it replaces the last line that was given.
    pub fn news(&mut self) -> (bool, &[u8]) {
        let from = std::mem::replace(&mut self.reported, self.screen.len());
        (std::mem::take(&mut self.is_redrawn), &self.screen[from..])
    }

    /// Gives up the start of a screen that is overfull. It can no longer change.
    pub fn scroll(&mut self, keep: impl FnOnce(&[u8])) {
        if self.screen.len() <= SCREEN_BYTES {
            return;
        }
        let cut = self.screen.len() - SCREEN_BYTES / 2;
        keep(&self.screen[..cut]);
        self.screen.drain(..cut);
        self.cursor = self.cursor.saturating_sub(cut);
        self.reported = self.reported.saturating_sub(cut);
    }

    pub fn screen(&self) -> &[u8] {
        &self.screen
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(output: &[u8], step: usize) -> (Vec<u8>, bool) {
        let (mut terminal, mut all) = (Terminal::default(), Vec::new());
        for piece in output.chunks(step) {
            terminal.push(piece);
            terminal.news();
            terminal.scroll(|gone| all.extend(gone));
        }
        ([&all, terminal.screen()].concat(), terminal.has_overwritten)
    }

    #[test]
    fn output_reads_as_on_a_terminal_however_it_is_cut() {
        for (output, expected, has_overwritten) in [
            ("a,°C\r\n1\t2\r\r\n21.5\r", "a,°C\n1\t2\n21.5", false),
            ("\x1b[1;31mhot\x1b[0m \x1b]8;;file:///x\x1b\\x\x1b]8;;\x07\x1b(B", "hot x", false),
            ("\x1b]a stray one\nnext\x1b[2J\x1b[H", "\nnext", false),
            ("a\x1b[3Cb\x1b[?25l", "a   b", false),
            ("░░░ 0%\r██░ 67%\r███ 100%\ndone", "███ 100%\ndone", true),
            ("abcdef\rxé", "xécdef", true),
            ("loading\r\x1b[Kok\nloading\x1b[2K\x1b[1Gok", "ok\nok", true),
            ("°|\x08/\x08\x08-\n\x08x", "-/\nx", true),
            ("a 1\nb 1\n\x1b[2Aa 2\nb 22\nend", "a 2\nb 22\nend", true),
            ("a\nb\nc\x1b[F\x1b[Jd", "a\nd", true),
        ] {
            for step in 1..=output.len() {
                let (text, overwrote) = shown(output.as_bytes(), step);
                let text = String::from_utf8(text).unwrap();
                assert_eq!((&*text, overwrote), (expected, has_overwritten), "{output:?} {step}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(13),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_output_stays_text_and_the_cut_never_matters(
            output in r"(\x1b\[[0-9;]{0,2}[A-KmJ]|[ab é水\r\n\x08\x1b]){0,60}",
            step in 1..9usize,
        ) {
            let text = String::from_utf8(shown(output.as_bytes(), step).0).unwrap();
            prop_assert!(!text.contains(['\r', '\x1b', '\x08']));
            prop_assert_eq!(text.as_bytes(), shown(output.as_bytes(), usize::MAX).0);
        }

        #[test]
        fn plain_output_is_unchanged(line in "[a-z水\t]{0,90}\n?", step in 500..20_000usize) {
            let output = line.repeat(400);
            prop_assert!(shown(output.as_bytes(), step) == (output.into_bytes(), false));
        }
    }
}
