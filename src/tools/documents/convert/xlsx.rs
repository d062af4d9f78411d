//! A workbook as text: for each sheet its name, then a line for each row, with tabs between cells.

use std::fs::File;
use std::io::{BufReader, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx};

use super::Failure;

pub fn convert(input: File, out: &mut impl Write) -> Result<(), Failure> {
    let mut workbook = Xlsx::new(BufReader::new(input))?;
    for sheet in workbook.sheets_metadata().to_vec() {
        write!(out, "{}", in_one_line(&sheet.name))?;
        if sheet.typ == SheetType::WorkSheet {
            // Cell by cell, since a whole range takes room for its empty cells too.
            let (mut cells, mut last) = (workbook.worksheet_cells_reader(&sheet.name)?, None);
            while let Some(cell) = cells.next_cell_with_formula()? {
                let (text, (row, column)) = (show(cell.value, cell.formula), cell.pos);
                if text.is_empty() {
                    continue;
                }
                let tabs = match last.replace(cell.pos) {
                    Some((same, before)) if same == row => column.saturating_sub(before).max(1),
                    _ => write!(out, "\n{}:", u64::from(row) + 1)
                        .map(|()| column.saturating_add(1))?,
                };
                write!(out, "{}{text}", "\t".repeat(tabs as usize))?;
            }
        }
        write!(out, "\n\x0c")?;
    }
    Ok(())
}

fn in_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn show(value: DataRef, formula: Option<String>) -> String {
    match value {
        // A file from a script has formulas that were never calculated.
        DataRef::Empty => formula.map_or_else(String::new, |it| in_one_line(&format!("={it}"))),
        DataRef::Int(number) => number.to_string(),
        // Excel's 15 digits, which hide what binary fractions add.
        DataRef::Float(number) => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::DateTime(time) => show_time(time),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => in_one_line(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            in_one_line(&text)
        }
    }
}

fn show_time(time: ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let (sign, seconds) =
            (if days < 0.0 { "-" } else { "" }, (days.abs() * 86_400.0).round() as u64);
        return format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, millis) = time.to_ymd_hms_milli();
    let date = format!("{year}-{month:02}-{day:02}");
    match (hour, minute, second, millis) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{millis:03}"),
    }
}
