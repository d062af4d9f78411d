//! The font Symbol, in which older documents write Greek letters.

use std::ops::RangeInclusive;

/// Word moves the font's codes here.
pub const SYMBOL_CODES: RangeInclusive<char> = '\u{f020}'..='\u{f0ff}';

/// What a character shows in that font, where `mL` means microlitres.
pub fn symbol(character: char) -> char {
    let letter = |letters: &str, index: u8| letters.chars().nth(index.into()).unwrap_or('\u{fffd}');
    match character as u8 {
        code @ b'a'..=b'z' => letter("αβχδεφγηιϕκλµνοπθρστυϖωξψζ", code - b'a'),
        code @ b'A'..=b'Z' => letter("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", code - b'A'),
        code @ (b' ' | b'%' | b'(' | b')' | b'+'..=b'?' | 0xb0 | 0xb1) => code.into(),
        0xa3 => '≤',
        0xae => '→',
        0xb3 => '≥',
        0xb4 => '×',
        0xb7 => '•',
        0xbb => '≈',
        _ => '\u{fffd}',
    }
}
