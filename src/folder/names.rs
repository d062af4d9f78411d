//! Paths in the lab folder.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

use super::FolderError;
use crate::limits::folder::{FOLDER_DEPTH_MAX, FOLDER_PATH_BYTES_MAX, NAME_BYTES_MAX};
use crate::store::LAB_FOLDER;

/// Names joined by `/`, which cannot lead out of the folder. With none, it is the folder itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FolderPath(pub(super) String);

impl FolderPath {
    /// Accents are composed, since macOS sends them apart from their letters.
    pub fn parse(text: &str) -> Result<Self, FolderError> {
        let refuse = |cause: String| Err(FolderError::BadName(cause));
        let names = text.split('/').map(str::trim).filter(|name| !matches!(*name, "" | "."));
        let names: Vec<String> = names.map(|name| name.nfc().collect()).collect();
        for name in &names {
            if name.starts_with('.') {
                return refuse("a name in the lab folder must not begin with a dot".into());
            } else if name.contains(|c: char| c.is_control() || c == '\\' || is_misleading(c)) {
                return refuse(
                    "a name must be UTF-8, with no backslash and no control character".into(),
                );
            } else if name.len() > NAME_BYTES_MAX {
                return refuse(format!("a name may have {NAME_BYTES_MAX} bytes"));
            }
        }
        match names.join("/") {
            path if path.len() > FOLDER_PATH_BYTES_MAX || names.len() > FOLDER_DEPTH_MAX => {
                refuse(format!(
                    "a path may have {FOLDER_PATH_BYTES_MAX} bytes and {FOLDER_DEPTH_MAX} names"
                ))
            }
            path => Ok(Self(path)),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The path of an entry in this folder.
    pub fn join(&self, name: &str) -> String {
        if self.is_top() { name.into() } else { format!("{self}/{name}") }
    }

    pub(super) fn key(&self) -> String {
        format!("{LAB_FOLDER}/{self}")
    }
}

impl fmt::Display for FolderPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// What stands for bytes that were not UTF-8, and what makes `fdp.exe` read as `exe.pdf`.
fn is_misleading(character: char) -> bool {
    matches!(character, '\u{fffd}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same for names that Windows and macOS take to be one.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_path_stays_inside_and_reads_back_the_same(text in "[ ./\\\\ae\u{301}\u{a0}\0]{0,12}") {
            if let Ok(path) = FolderPath::parse(&text) {
                let mut parts = Path::new(path.as_str()).components();
                prop_assert!(parts.all(|part| matches!(part, Component::Normal(_))));
                prop_assert_eq!(FolderPath::parse(path.as_str()).unwrap(), path);
            }
        }
    }
}
