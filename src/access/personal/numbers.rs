//! Phone numbers, card numbers and IBANs. Each function gives the length of what starts exactly
//! where its text does. A lab's text is full of numbers, so in doubt it is a reading.

use super::{is_word_character, run_of};

/// E.164's country codes of two digits. 1 and 7 have one, and all others three.
const SHORT_COUNTRY_CODES: &str = "20 27 30 31 32 33 34 36 39 40 41 43 44 45 46 47 48 49 51 52 53 \
    54 55 56 57 58 60 61 62 63 64 65 66 81 82 84 86 90 91 92 93 94 95 98";

/// The countries of the IBAN registry, each with its length.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 \
    CY28 CZ24 DE22 DJ27 DK18 DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 \
    HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 \
    MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 PL28 PS29 PT25 QA29 RO24 RS22 RU33 \
    SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20 YE30";

/// Word processors and web pages keep a number on one line with the last two.
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

fn digits_of(text: &str) -> &str {
    &text[..run_of(text, |c| c.is_ascii_digit())]
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn ends_with_digit(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit())
}

/// Whether the digits before `after` are the start of a word, a decimal, a date or a time.
fn goes_on(after: &str) -> bool {
    after.starts_with(is_word_character)
        || after.strip_prefix(['.', ':', '/']).is_some_and(starts_with_digit)
}

fn ends_in_word(before: &str) -> bool {
    let is_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
    before.ends_with(is_word_character) && !is_escape
}

pub fn phone(before: &str, text: &str) -> Option<usize> {
    let first = digits_of(&text[1..]);
    if first.is_empty() || first.starts_with('0') || ends_in_word(before) {
        return None;
    }
    let code_digits = match first {
        _ if first.starts_with(['1', '7']) => 1,
        _ if SHORT_COUNTRY_CODES.split(' ').any(|code| first.starts_with(code)) => 2,
        _ => 3,
    };
    let lengths = match (code_digits, first.len() > code_digits) {
        (1, _) => 11..=11,
        // Written as one block, it must be longer than an instrument's counts.
        (_, true) => 11..=13,
        (_, false) => 10..=15,
    };
    let (mut rest, mut digits) = (&text[1 + first.len()..], first.len());
    let is_block = digits > code_digits;
    let separator = |c| SPACES.contains(&c) || matches!(c, '-' | '(' | ')' | '\u{2011}');
    if goes_on(rest) || digits < code_digits {
        return None;
    }
    while !is_block && (code_digits > 1 || digits < 11) {
        let next = rest.trim_start_matches(separator);
        let (gap, group) = (&rest[..rest.len() - next.len()], digits_of(next));
        if group.is_empty() || gap.chars().count() > 3 || gap.ends_with(" -") || gap.contains("  ")
        {
            break;
        }
        if goes_on(&next[group.len()..]) {
            break;
        }
        (rest, digits) = (&next[group.len()..], digits + group.len());
    }
    lengths.contains(&digits).then_some(text.len() - rest.len())
}

/// Only in groups, as cards print it. Sixteen bare digits may be a time in microseconds.
pub fn card(before: &str, text: &str) -> Option<usize> {
    let issuer: u32 = Some(digits_of(text)).filter(|first| first.len() == 4)?.parse().ok()?;
    let layout: &[usize] = match issuer {
        3400..3500 | 3700..3800 => &[6, 5],
        3000..3060 | 3600..3700 | 3800..3900 => &[6, 4],
        2221..=2720 | 3528..3590 | 4000..5600 | 6011 | 6200..6300 | 6440..6600 => &[4, 4, 4],
        _ => return None,
    };
    let separator = text[4..].chars().next().filter(|c| SPACES.contains(c) || *c == '-')?;
    let mut rest = &text[4..];
    for length in layout {
        rest = rest.strip_prefix(separator).filter(|it| digits_of(it).len() == *length)?;
        rest = &rest[*length..];
    }
    let number = &text[..text.len() - rest.len()];
    let is_alone = match separator {
        '-' => !rest.starts_with('-') && !before.strip_suffix('-').is_some_and(ends_in_word),
        _ => !is_among_readings(before, rest),
    };
    let is_fraction = before.strip_suffix('.').is_some_and(ends_with_digit);
    (is_alone && !is_fraction && !goes_on(rest) && passes_luhn(number)).then_some(number.len())
}

/// One row of four readings in ten passes the checksum, so the neighbours decide.
fn is_among_readings(before: &str, after: &str) -> bool {
    let beside = after.strip_prefix(SPACES).filter(|next| starts_with_digit(next));
    // An expiry date after it does not count as a neighbouring reading.
    let is_in_row = before.strip_suffix(SPACES).is_some_and(ends_with_digit)
        || beside.is_some_and(|next| !next[digits_of(next).len()..].starts_with('/'));
    let above = before.trim_end().trim_end_matches("\\n").trim_end_matches("\\r");
    let below = after.trim_start().trim_start_matches("\\r").trim_start_matches("\\n");
    let is_reading = |digits: usize| (3..=5).contains(&digits);
    is_in_row
        || is_reading(above.bytes().rev().take_while(u8::is_ascii_digit).count())
        || is_reading(digits_of(below.trim_start()).len())
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|c| c.to_digit(10));
    let weighted = digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighted.map(|value| value / 10 + value % 10).sum::<u32>().is_multiple_of(10)
}

/// In groups of four, or as one word.
pub fn iban(text: &str) -> Option<usize> {
    let [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..] = text.as_bytes() else {
        return None;
    };
    let length = IBAN_LENGTHS.split(' ').find_map(|entry| entry.strip_prefix(&text[..2]))?;
    let (mut rest, mut values) = (text, Vec::new());
    for place in 0..length.parse::<usize>().ok()? {
        if place.is_multiple_of(4) {
            rest = rest.strip_prefix(SPACES).unwrap_or(rest);
        }
        values.push(rest.chars().next().filter(|c| !c.is_lowercase())?.to_digit(36)?);
        rest = &rest[1..];
    }
    values.rotate_left(4);
    let step = |left: u32, value: &u32| (left * if *value < 10 { 10 } else { 100 } + value) % 97;
    let is_iban = values.iter().fold(0, step) == 1 && !rest.starts_with(is_word_character);
    is_iban.then_some(text.len() - rest.len())
}
