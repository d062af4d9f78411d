//! How the box is doing. A reading that this hardware lacks is `None`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::record::{now, rfc3339};

#[derive(Debug, Serialize)]
pub struct Readings {
    pub hostname: String,
    pub time: String,
    pub uptime_seconds: Option<u64>,
    /// Over 1, 5 and 15 minutes.
    pub load: Option<[f64; 3]>,
    pub memory_total_bytes: Option<u64>,
    pub memory_available_bytes: Option<u64>,
    pub bothy_rss_bytes: Option<u64>,
    pub bothy_peak_rss_bytes: Option<u64>,
    /// Of the disk that holds the state directory.
    pub disk_total_bytes: Option<u64>,
    pub disk_free_bytes: Option<u64>,
    pub cpu_celsius: Option<f64>,
    /// Whether a Raspberry Pi's supply has sagged in the last seconds.
    pub under_voltage: Option<bool>,
    /// Whether this is bothy's own image, whose kernel lacks the driver for some of a Pi's sensors.
    pub on_image: bool,
}

impl Readings {
    /// Blocks.
    pub fn take(state_dir: &Path) -> Self {
        Self::under(Path::new("/"), state_dir)
    }

    pub(super) fn under(root: &Path, state_dir: &Path) -> Self {
        let read = |path: &str| text(root.join(path));
        let (memory, process) = (read("proc/meminfo"), read("proc/self/status"));
        let disk = rustix::fs::statvfs(state_dir).ok();
        Self {
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            time: rfc3339(now()),
            uptime_seconds: numbers(&read("proc/uptime")).map(|[seconds]| seconds as u64),
            load: numbers(&read("proc/loadavg")),
            memory_total_bytes: bytes(&memory, "MemTotal:"),
            memory_available_bytes: bytes(&memory, "MemAvailable:"),
            bothy_rss_bytes: bytes(&process, "VmRSS:"),
            bothy_peak_rss_bytes: bytes(&process, "VmHWM:"),
            disk_total_bytes: disk.as_ref().map(|disk| disk.f_blocks.saturating_mul(disk.f_frsize)),
            disk_free_bytes: disk.as_ref().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)),
            cpu_celsius: numbers(&read("sys/class/thermal/thermal_zone0/temp"))
                .map(|[thousandths]| thousandths / 1000.0),
            under_voltage: under_voltage(&root.join("sys/class/hwmon")),
            on_image: read("proc/cmdline").split(' ').any(|word| word.starts_with("bothy.slot=")),
        }
    }
}

fn text(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn numbers<const COUNT: usize>(text: &str) -> Option<[f64; COUNT]> {
    let numbers = text.split_whitespace().take(COUNT).map_while(|word| word.parse().ok());
    numbers.collect::<Vec<f64>>().try_into().ok()
}

/// From a line such as `MemTotal:  3884 kB`.
fn bytes(table: &str, label: &str) -> Option<u64> {
    let [kib] = numbers(table.lines().find_map(|line| line.strip_prefix(label))?)?;
    Some(kib as u64 * 1024)
}

fn under_voltage(monitors: &Path) -> Option<bool> {
    let mut monitors = fs::read_dir(monitors).ok()?.flatten().map(|entry| entry.path());
    let supply = monitors.find(|monitor| text(monitor.join("name")).trim() == "rpi_volt")?;
    numbers(&text(supply.join("in0_lcrit_alarm"))).map(|[alarm]| alarm != 0.0)
}
