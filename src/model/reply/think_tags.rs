//! A server with no reasoning parser sends the model's `<think>` block as the start of its answer.

use super::kind::Kind;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// An answer that begins with more white space than this has no such block.
const LEADING_SPACE_BYTES_MAX: usize = 64;

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    /// In the white space after the opening tag.
    Opened,
    Inside,
    /// In the white space after the closing tag.
    Closed,
    Answer,
}

#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// Text that may turn out to be the start of a tag.
    held: String,
}

impl ThinkTags {
    /// Whether all further text is the answer, as it comes.
    pub fn is_past(&self) -> bool {
        self.place == Place::Answer
    }

    pub fn push(&mut self, text: &str, mut emit: impl FnMut(Kind, &str)) {
        let joined = std::mem::take(&mut self.held) + text;
        let mut rest = joined.as_str();
        while !rest.is_empty() {
            let trimmed = rest.trim_start();
            match self.place {
                Place::Start if trimmed.starts_with(OPEN) => {
                    (self.place, rest) = (Place::Opened, &trimmed[OPEN.len()..]);
                }
                Place::Start
                    if OPEN.starts_with(trimmed) && rest.len() <= LEADING_SPACE_BYTES_MAX =>
                {
                    break;
                }
                Place::Start => self.place = Place::Answer,
                Place::Opened | Place::Closed if trimmed.is_empty() => rest = "",
                Place::Opened => (self.place, rest) = (Place::Inside, trimmed),
                Place::Closed => (self.place, rest) = (Place::Answer, trimmed),
                Place::Inside => {
                    let Some((thought, after)) = rest.split_once(CLOSE) else {
                        let tag = rest.rfind('<').filter(|at| CLOSE.starts_with(&rest[*at..]));
                        let (thought, undecided) = rest.split_at(tag.unwrap_or(rest.len()));
                        emit(Kind::Reasoning, thought);
                        rest = undecided;
                        break;
                    };
                    emit(Kind::Reasoning, thought);
                    (self.place, rest) = (Place::Closed, after);
                }
                Place::Answer => emit(Kind::Text, std::mem::take(&mut rest)),
            }
        }
        self.held = rest.to_owned();
    }

    /// Gives up what was held, at the end of the reply.
    pub fn finish(&mut self, emit: impl FnOnce(Kind, &str)) {
        let kind = if self.place == Place::Inside { Kind::Reasoning } else { Kind::Text };
        emit(kind, &std::mem::take(&mut self.held));
    }
}
