//! A mistake in the configuration.

/// What is wrong, before it is known in which file.
#[derive(Debug)]
pub struct Fault {
    pub line: Option<usize>,
    pub cause: String,
}

impl Fault {
    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    /// A fault that has no line, such as one in a flag or a variable.
    pub fn anywhere(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }
}
