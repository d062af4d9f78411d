//! The two kinds of text in a reply.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Reasoning,
}
