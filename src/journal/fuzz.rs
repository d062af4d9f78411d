//! What holds for any bytes in a log.

use super::line::{self, Lines};
use crate::record::{Record, Seq};

const SEQ: Seq = 7;

/// Each line that is a record's JSON is stored and found again, with the input around it as damage.
pub fn journal(input: &[u8]) {
    let parsed = input.split(|byte| *byte == b'\n').map(serde_json::from_slice::<Record>);
    for record in parsed.flatten().chain([Record::Title(String::from_utf8_lossy(input).into())]) {
        let mut log = [input, b"\n"].concat();
        let start = log.len() as u64;
        if line::encode(SEQ, &record, &mut log).is_err() {
            continue;
        }
        log.extend(input);
        let (mut lines, mut found) = (Lines::new(&log[..], 0), None);
        while let Some((at, read)) =
            lines.next(|line, at| (at, (line.seq, line.is_part(), line.record().ok()))).unwrap()
        {
            found = found.or((at == start).then_some(read));
        }
        assert_eq!(found, Some((SEQ, matches!(record, Record::Part(_)), Some(record))));
        assert_eq!(lines.offset, log.len() as u64);
    }
}
