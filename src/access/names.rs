//! Users' names, in any script and as any keyboard types them.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::AccessError;
use crate::limits::access::NAME_CHARS_MAX;

/// Phones type a curly apostrophe for the straight one.
const APOSTROPHES: [char; 4] = ['\'', '’', '‘', 'ʼ'];
/// Zero-width joiners: Persian and Indic spelling needs them, but they cannot be seen.
const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
/// With the middle dots of Catalan and Japanese, and the Hebrew and Tibetan marks.
const PUNCTUATION: &str = " \u{a0}\u{3000}.,_@+-‐·・׳״־་";

pub fn checked(name: &str) -> Result<&str, AccessError> {
    let name = name.trim();
    let is_allowed = |c: char| {
        c.is_alphanumeric()
            || PUNCTUATION.contains(c)
            || APOSTROPHES.contains(&c)
            || JOINERS.contains(&c)
            || is_combining_mark(c)
    };
    let is_usable = name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= NAME_CHARS_MAX
        && name.chars().all(is_allowed);
    is_usable.then_some(name).ok_or_else(|| {
        AccessError::Refused(format!(
            "a user's name is 1 to {NAME_CHARS_MAX} letters, digits, spaces and . , _ @ + ' -, \
             starting with a letter or a digit"
        ))
    })
}

/// Phones also capitalise the first letter and add a space, and `ë` has two encodings.
pub fn are_same(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        let visible = name.trim().chars().filter(|c| !JOINERS.contains(c));
        visible.nfkd().flat_map(char::to_lowercase).map(|c| match c {
            'ς' => 'σ',
            c if APOSTROPHES.contains(&c) => '\'',
            c => c,
        })
    }
    folded(one).eq(folded(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names_are_taken_and_hidden_controls_are_not() {
        for name in [
            "प्रिया शर्मा",
            "Zoë O’Neil",
            "Zoe\u{308}",
            "வெங்கடசுப்பிரமணியன் கிருஷ்ணமூர்த்தி",
            "สมศักดิ์ ใจดี",
            "علی\u{200c}رضا",
            "山田\u{3000}太郎",
            "Gal·la",
        ] {
            assert_eq!(checked(name).unwrap(), name);
        }
        for name in ["", "..", "(command line)", "a/b", "a\nb", "a\u{202e}b", &"a".repeat(65)] {
            assert!(checked(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn what_keyboards_vary_makes_no_other_name() {
        for typed in ["zoë o'neil ", "Zoe\u{308}\u{a0}O’Neil", "ZOË OʼNEIL", "Zo\u{200d}ë O’Neil"]
        {
            assert!(are_same("Zoë O’Neil", typed), "{typed}");
        }
        assert!(are_same("Νίκος", "ΝΊΚΟΣ") && !are_same("Zoë", "Zoe"));
    }
}
