//! Sensors that Linux has drivers for: hwmon, IIO and 1-Wire.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::Reading;
use super::call::{Call, Direction, DriverThread};
use super::error::{Error, quoted};
use super::kernel_units::{ONE_WIRE, kernel_unit, name_of, unit};
use super::value::scaled;
use crate::config::instruments::{Instrument, Point};
use crate::limits::file::read_whole;
use crate::limits::instruments::{SENSOR_FILE_BYTES_MAX, SENSORS_MAX};
use crate::mutex::lock;

/// A queue for each instrument, since a 1-Wire sensor takes most of a second.
#[derive(Default)]
pub struct Sensors(Mutex<Vec<(String, Arc<tokio::sync::Mutex<DriverThread>>)>>);

impl Sensors {
    pub async fn read(&self, call: &Call<'_>, point: &Point) -> Result<Reading, Error> {
        let queue = {
            let (name, mut all) = (&call.instrument.name, lock(&self.0));
            let at = all.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
                all.push((name.clone(), Arc::default()));
                all.len() - 1
            });
            all[at].1.clone()
        };
        let (file, thread) = (point.file().clone(), queue.lock().await);
        let reading = thread.run(call.timeout(), move || {
            let file = resolve(&file)?;
            text_of(&file).map(|text| (number(&file, &text), text))
        });
        let (number, text) = reading.await?;
        call.note(Direction::Received, text.as_bytes());
        number.map(Reading::Number)
    }

    pub fn keep(&self, configured: &[Arc<Instrument>]) {
        lock(&self.0).retain(|(name, _)| configured.iter().any(|it| it.name == *name));
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// The name of the file's folder may end in `*`, since the kernel numbers them anew at each boot.
fn resolve(file: &Path) -> Result<PathBuf, Error> {
    let folder = file.parent().unwrap_or(file);
    let Some(start) = name_of(folder).strip_suffix('*') else { return Ok(file.to_owned()) };
    let folders = entries(folder.parent().unwrap_or(folder)).into_iter();
    let files =
        folders.filter(|it| name_of(it).starts_with(start)).map(|it| it.join(name_of(file)));
    match &Vec::from_iter(files.filter(|it| it.exists()))[..] {
        [only] => Ok(only.clone()),
        all => Err(Error::NoValue(format!("{} fits {} sensors", file.display(), all.len()))),
    }
}

fn text_of(file: &Path) -> Result<String, Error> {
    let failed = |cause| Error::NoValue(format!("cannot read {}: {cause}", file.display()));
    let bytes = read_whole(file, SENSOR_FILE_BYTES_MAX).map_err(failed)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn plain(text: &str) -> Result<f64, Error> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| Error::Garbled(format!("{} is not a number", quoted(text))))
}

/// Blocks, to read the files beside it.
fn number(file: &Path, text: &str) -> Result<f64, Error> {
    let beside = |name: String| {
        let path = file.with_file_name(name);
        path.exists().then(|| plain(&text_of(&path)?)).transpose()
    };
    let (name, factor) = (name_of(file), kernel_unit(file).map_or(1.0, |(factor, _)| factor));
    if name == ONE_WIRE || name == "temperature" && file.with_file_name(ONE_WIRE).exists() {
        // Only that file shows whether the reading is sound.
        let text = if name == ONE_WIRE { text } else { &text_of(&file.with_file_name(ONE_WIRE))? };
        let is_thermocouple = file.parent().is_some_and(|it| name_of(it).starts_with("3b-"));
        return one_wire(text, is_thermocouple);
    }
    let mut number = plain(text)?;
    if let Some(channel) = name.strip_suffix("_raw") {
        // A channel's own, else that of all of its type: in_voltage0_scale, in_voltage_scale.
        let after_type = channel.get(3..).and_then(|it| it.find(|c: char| !c.is_ascii_lowercase()));
        let kind = after_type.map_or(channel, |at| &channel[..3 + at]);
        let attribute = |name: &str| match beside(format!("{channel}_{name}"))? {
            None => beside(format!("{kind}_{name}")),
            own => Ok(own),
        };
        number =
            (number + attribute("offset")?.unwrap_or(0.0)) * attribute("scale")?.unwrap_or(1.0);
    } else if let Some(channel) = name.strip_suffix("_input")
        && beside(format!("{channel}_fault"))?.is_some_and(|fault| fault != 0.0)
    {
        return Err(Error::NoValue("the sensor reports a fault, such as a broken wire".into()));
    }
    Ok(scaled(number, factor, 0.0))
}

/// The degrees in a `w1_slave` file: nine bytes and `crc=… YES`, then the same bytes and `t=…`.
pub fn one_wire(text: &str, is_thermocouple: bool) -> Result<f64, Error> {
    let (first, second) = text.trim().split_once('\n').unwrap_or_default();
    let Some((bytes, thousandths)) = second.split_once("t=") else {
        return Err(Error::Garbled(format!("{} is not a 1-Wire reading", quoted(text))));
    };
    let (bytes, degrees) =
        (Vec::from_iter(bytes.split_whitespace()), scaled(plain(thousandths)?, 1e-3, 0.0));
    let cause = match degrees {
        _ if !first.trim_end().ends_with("YES") => "its CRC is wrong; check the wiring",
        // Nine zero bytes have a valid CRC, but are no reading.
        _ if bytes.iter().all(|byte| *byte == "00") => "it reads all zeros; check the wiring",
        _ if is_thermocouple => return Ok(degrees),
        85.0 if bytes.get(6) == Some(&"0c") => "85 °C is its power-on value; check its supply",
        ..=-55.0 | 125.0.. => "it is out of range: the sensor measures from -55 to 125 °C",
        _ => return Ok(degrees),
    };
    Err(Error::NoValue(format!("the sensor's reading is not used, as {cause}")))
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Sensor {
    /// What a point's `file` takes.
    file: PathBuf,
    description: String,
    unit: Option<&'static str>,
}

/// `root` is `/`, but for tests. It reads no sensor. Blocks.
pub fn list(root: &Path) -> Vec<Sensor> {
    let classes = ["sys/class/hwmon", "sys/bus/iio/devices", "sys/bus/w1/devices"];
    let devices = classes.into_iter().flat_map(|class| entries(&root.join(class)));
    let is_reading = |file: &PathBuf| {
        let name = name_of(file);
        let is_raw = name.starts_with("in_") && name.ends_with("_raw");
        let has_input = || file.with_file_name(name.replace("_raw", "_input")).exists();
        name == ONE_WIRE || name.ends_with("_input") || is_raw && !has_input()
    };
    let sensor = |file: PathBuf| {
        let (name, folder) = (name_of(&file), file.parent().unwrap_or(&file));
        let device = text_of(&folder.join("name")).unwrap_or_else(|_| name_of(folder).into());
        let description = format!("{} {name}", device.trim());
        let lasting = lasting_path(folder, name).filter(|_| name != ONE_WIRE);
        Sensor { description, unit: unit(&file), file: lasting.unwrap_or(file) }
    };
    devices
        .flat_map(|device| entries(&device))
        .filter(is_reading)
        .take(SENSORS_MAX)
        .map(sensor)
        .collect()
}

/// By where the sensor is wired, with `*` for its number.
fn lasting_path(folder: &Path, name: &str) -> Option<PathBuf> {
    let real = folder.canonicalize().ok()?;
    let start = name_of(&real).trim_end_matches(|c: char| c.is_ascii_digit());
    Some(real.with_file_name(format!("{start}*")).join(name)).filter(|path| resolve(path).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sensors_are_listed_by_paths_that_outlast_a_reboot() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (chip, class) = (root.join("sys/devices/1-0044/hwmon"), root.join("sys/class/hwmon"));
        fs::create_dir_all(chip.join("hwmon3")).and(fs::create_dir_all(&class)).unwrap();
        for (name, text) in [("name", "sht3x\n"), ("temp1_input", "1"), ("temp1_max", "2")] {
            fs::write(chip.join("hwmon3").join(name), text).unwrap();
        }
        std::os::unix::fs::symlink(chip.join("hwmon3"), class.join("hwmon3")).unwrap();

        let (file, description) = (chip.join("hwmon*/temp1_input"), "sht3x temp1_input".into());
        assert_eq!(list(&root), [Sensor { file, description, unit: Some("°C") }]);
    }
}
