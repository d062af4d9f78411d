//! Packs the console's files, and gives the linker its layout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use brotli::enc::BrotliEncoderParams;

const CONSOLE: &str = "src/console";

fn main() -> io::Result<()> {
    // It only saves memory, in optimised static builds.
    println!("cargo::rerun-if-changed=cross/layout.ld");
    let layout = format!("{}/cross/layout.ld", variable("CARGO_MANIFEST_DIR"));
    match (variable("PROFILE").as_str(), variable("CARGO_CFG_TARGET_ENV").as_str()) {
        ("release", "musl") => println!("cargo::rustc-link-arg-bins=-T{layout}"),
        ("release", _) => println!(
            "cargo::warning=this build has no linker layout, so it takes some MiB more memory \
             than the static one from cross/build"
        ),
        _ => {}
    }
    pack_console()
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Writes what `src/web/api/console/assets.rs` includes.
fn pack_console() -> io::Result<()> {
    println!("cargo::rerun-if-changed={CONSOLE}");
    // The best quality takes seconds, too long for each edit.
    let quality = if variable("PROFILE") == "release" { 11 } else { 6 };
    let settings = BrotliEncoderParams { quality, lgwin: 16, ..Default::default() };
    let (mut plain, mut compressed, mut table) = (Vec::new(), Vec::new(), String::new());
    for path in files_under(Path::new(CONSOLE))? {
        let starts = (plain.len(), compressed.len());
        plain.extend(without_comments(&fs::read_to_string(&path)?).bytes());
        brotli::BrotliCompress(&mut &plain[starts.0..], &mut compressed, &settings)?;
        let name = path.strip_prefix(CONSOLE).expect("it was found there");
        let places = (starts.0..plain.len(), starts.1..compressed.len());
        let _ = write!(table, "({name:?}, {:?}, {:?}),", places.0, places.1);
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    fs::write(out.join("console.plain"), plain)?;
    fs::write(out.join("console.br"), compressed)?;
    fs::write(out.join("console.rs"), format!("&[{table}]"))
}

/// Comments that have their lines to themselves are a quarter of the compressed size. Their lines
/// stay, empty, so that a browser's line numbers are the source's.
fn without_comments(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some(line) = rest.split_inclusive('\n').next() {
        let comment_end = match line.trim_start().get(..2) {
            Some("//") => Some(line.len()),
            Some("/*") => {
                rest.find("*/").filter(|at| rest[at + 2..].starts_with('\n')).map(|at| at + 3)
            }
            _ => None,
        };
        match comment_end {
            Some(end) => kept.extend(rest[..end].matches('\n')),
            None => kept.push_str(line),
        }
        rest = &rest[comment_end.unwrap_or(line.len())..];
    }
    kept
}

/// Sorted, so that builds repeat, and without what editors leave behind.
fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.is_dir() => files.extend(files_under(&path)?),
            Some("js" | "css" | "svg" | "html") if path.is_file() => files.push(path),
            _ => {}
        }
    }
    files.sort();
    Ok(files)
}
