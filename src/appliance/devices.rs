//! The serial ports, usbtmc instruments, I2C buses and GPIO chips that the box has.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde::Serialize;

use crate::limits::appliance::DEVICES_MAX;

#[derive(Debug, PartialEq, Serialize)]
pub struct Device {
    /// `serial`, `usbtmc`, `i2c` or `gpio`.
    kind: &'static str,
    path: PathBuf,
    /// A name that stays the same when it is plugged in again.
    stable_path: Option<PathBuf>,
    description: Option<String>,
    /// Whether bothy's user may read and write it.
    usable: bool,
}

/// `root` is `/`, but for tests. Blocks.
pub fn list(root: &Path) -> Vec<Device> {
    let kinds = [
        ("serial", "sys/class/tty"),
        ("usbtmc", "sys/class/usbmisc"),
        ("i2c", "sys/class/i2c-dev"),
        ("gpio", "sys/bus/gpio/devices"),
    ];
    // Of identical adapters with no serial number, only one is under `by-id`.
    let stable_paths =
        ["by-id", "by-path"].map(|by| entries(&root.join("dev/serial").join(by))).concat();
    let found = kinds.into_iter().flat_map(|(kind, class)| {
        entries(&root.join(class)).into_iter().map(move |entry| (kind, entry))
    });
    let devices = found.filter(|(kind, entry)| match *kind {
        "serial" => is_port(entry),
        "usbtmc" => entry.file_name().is_some_and(|name| name.to_string_lossy().starts_with(kind)),
        _ => true,
    });
    let devices = devices.map(|(kind, entry)| {
        let path = root.join("dev").join(entry.file_name().unwrap_or_default());
        let leads_here =
            |link: &&PathBuf| link.read_link().is_ok_and(|to| to.file_name() == path.file_name());
        Device {
            kind,
            stable_path: stable_paths.iter().find(leads_here).cloned(),
            description: usb_product(&entry).or_else(|| attribute(&entry, "name")),
            usable: access(&path, Access::READ_OK | Access::WRITE_OK).is_ok(),
            path,
        }
    });
    devices.take(DEVICES_MAX).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn attribute(folder: &Path, name: &str) -> Option<String> {
    Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned())
}

/// Not a virtual terminal, nor one of the ports that the kernel reserves with no chip behind them.
fn is_port(entry: &Path) -> bool {
    entry.join("device").exists() && attribute(entry, "type").is_none_or(|chip| chip != "0")
}

fn usb_product(entry: &Path) -> Option<String> {
    let device = entry.join("device").canonicalize().ok()?;
    let usb = device.ancestors().find(|folder| folder.join("idVendor").exists())?;
    let words = ["manufacturer", "product"].into_iter().filter_map(|name| attribute(usb, name));
    Some(words.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn lists_real_ports_with_their_stable_names() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        for (path, text) in [
            ("sys/devices/1-1/idVendor", "0403"),
            ("sys/devices/1-1/manufacturer", "FTDI\n"),
            ("sys/devices/1-1/product", "FT232R\n"),
            ("sys/devices/1-1/1-1:1.0/port", ""),
            ("sys/class/tty/tty1/dev", "4:1"),
            ("sys/class/tty/ttyS3/device/port", ""),
            ("sys/class/tty/ttyS3/type", "0\n"),
            ("sys/class/i2c-dev/i2c-1/name", "bcm2835\n"),
            ("dev/ttyUSB0", ""),
        ] {
            fs::write(at(path), text).unwrap();
        }
        symlink(at("sys/devices/1-1/1-1:1.0"), at("sys/class/tty/ttyUSB0/device")).unwrap();
        symlink("../../ttyUSB0", at("dev/serial/by-id/usb-FTDI")).unwrap();

        let serial = Device {
            kind: "serial",
            path: at("dev/ttyUSB0"),
            stable_path: Some(at("dev/serial/by-id/usb-FTDI")),
            description: Some("FTDI FT232R".into()),
            usable: true,
        };
        let bus = Device {
            kind: "i2c",
            path: at("dev/i2c-1"),
            stable_path: None,
            description: Some("bcm2835".into()),
            usable: false,
        };
        assert_eq!(list(folder.path()), [serial, bus]);
    }
}
