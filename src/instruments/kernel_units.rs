//! The units of Linux's sensor files, which their names tell.

use std::path::Path;

pub const ONE_WIRE: &str = "w1_slave";

/// How a file's name begins, and the factor from the kernel's unit to this one.
const UNITS: [(&str, f64, &str); 15] = [
    ("in_temp", 1e-3, "°C"),
    ("in_voltage", 1e-3, "V"),
    ("in_current", 1e-3, "A"),
    ("in_power", 1e-3, "W"),
    ("in_humidityrelative", 1e-3, "%"),
    ("in_pressure", 1.0, "kPa"),
    ("in_illuminance", 1.0, "lx"),
    ("in_accel", 1.0, "m/s²"),
    ("temp", 1e-3, "°C"),
    ("in", 1e-3, "V"),
    ("curr", 1e-3, "A"),
    ("power", 1e-6, "W"),
    ("energy", 1e-6, "J"),
    ("humidity", 1e-3, "%"),
    ("fan", 1.0, "rpm"),
];

pub fn name_of(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn kernel_unit(file: &Path) -> Option<(f64, &'static str)> {
    let name = name_of(file);
    if name == ONE_WIRE || name == "temperature" {
        return Some((1e-3, "°C"));
    }
    let fits = |start: &str| {
        name.strip_prefix(start).is_some_and(|rest| {
            let is_numbered = rest.starts_with(|c: char| c.is_ascii_digit());
            is_numbered || start.contains('_') && rest.starts_with('_') || name == "temp"
        })
    };
    UNITS.into_iter().find(|(start, ..)| fits(start)).map(|(_, factor, unit)| (factor, unit))
}

pub fn unit(file: &Path) -> Option<&'static str> {
    kernel_unit(file).map(|(_, unit)| unit)
}
