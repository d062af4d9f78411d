//! Gives the linker `cross/layout.ld`, in release builds for Linux. It only saves memory.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=cross/layout.ld");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return;
    }
    let layout = format!("-T{}/cross/layout.ld", variable("CARGO_MANIFEST_DIR"));
    // gold and mold refuse such a script. Under cross/build, which has no standard library yet,
    // nothing links here; its linker takes the script.
    if links(Some(&layout)) || !links(None) {
        println!("cargo::rustc-link-arg-bins={layout}");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Whether an empty program links as bothy will, with this further argument.
fn links(argument: Option<&str>) -> bool {
    let source = format!("{}/empty.rs", variable("OUT_DIR"));
    std::fs::write(&source, "fn main() {}").expect("cargo's OUT_DIR is writable");
    Command::new(variable("RUSTC"))
        .args([&source, "--out-dir", &variable("OUT_DIR"), "--target", &variable("TARGET")])
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(argument.map(|argument| format!("-Clink-arg={argument}")))
        .output()
        .is_ok_and(|output| output.status.success())
}
