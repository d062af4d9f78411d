//! Reading a tree of files on disk. Everything here blocks.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use super::names::fold;
use super::{FolderError, FolderPath};
use crate::store::disk::if_found;

/// The visible files and folders directly in `folder`, each with whether it is a folder.
fn entries(folder: &Path) -> io::Result<impl Iterator<Item = (String, bool)> + use<>> {
    let entries = if_found(fs::read_dir(folder))?.into_iter().flatten().flatten();
    Ok(entries.filter_map(|entry| {
        let (name, kind) = (entry.file_name().into_string().ok()?, entry.file_type().ok()?);
        let is_visible = !name.starts_with('.') && (kind.is_dir() || kind.is_file());
        is_visible.then_some((name, kind.is_dir()))
    }))
}

/// Takes each name in the case that it has on disk.
pub fn find(root: &Path, path: &FolderPath) -> Result<(FolderPath, Option<Metadata>), FolderError> {
    let (mut spelt, mut found) = (FolderPath::default(), if_found(root.metadata())?);
    for name in path.as_str().split('/').filter(|name| !name.is_empty()) {
        if found.is_some_and(|found| !found.is_dir()) {
            return Err(FolderError::Conflict(format!("{spelt} is a file, not a folder")));
        }
        let (folder, folded) = (root.join(spelt.as_str()), fold(name));
        let other = match folder.join(name).exists() {
            true => None,
            false => entries(&folder)?.map(|(name, _)| name).find(|name| fold(name) == folded),
        };
        spelt = FolderPath(spelt.join(other.as_deref().unwrap_or(name)));
        found = if_found(root.join(spelt.as_str()).symlink_metadata())?;
    }
    Ok((spelt, found))
}

/// The first `limit` entries whose names sort after `after`, whatever their case.
pub fn list(folder: &Path, after: &str, limit: usize) -> io::Result<Vec<(String, Metadata)>> {
    let (mut first, after) = (BTreeSet::new(), (fold(after), after.to_owned()));
    for place in entries(folder)?.map(|(name, _)| (fold(&name), name)) {
        if place > after && first.insert(place) && first.len() > limit {
            first.pop_last();
        }
    }
    let described =
        |(_, name): (_, String)| Some((name.clone(), folder.join(name).metadata().ok()?));
    Ok(first.into_iter().filter_map(described).collect())
}

/// Gives `take` the path of each file below `root`. Links and hidden names are passed over.
pub fn walk(root: &Path, mut take: impl FnMut(String) -> ControlFlow<()>) -> io::Result<()> {
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for (name, is_folder) in entries(&root.join(&folder))? {
            if is_folder {
                folders.push(format!("{folder}{name}/"));
            } else if take(format!("{folder}{name}")).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

pub fn count(root: &Path) -> io::Result<usize> {
    let mut files = 0;
    walk(root, |_| {
        files += 1;
        ControlFlow::Continue(())
    })?;
    Ok(files)
}

/// Removes the folders that are empty now that `path` has gone.
pub fn prune(root: &Path, path: &str) -> io::Result<()> {
    let parents = Path::new(path).ancestors().skip(1);
    for parent in parents.filter(|parent| !parent.as_os_str().is_empty()) {
        match if_found(fs::remove_dir(root.join(parent))) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => break,
            removed => removed?,
        };
    }
    Ok(())
}

/// The names directly in `folder`, each with whether it is a folder.
pub fn names(folder: &Path) -> io::Result<Vec<(String, bool)>> {
    Ok(entries(folder)?.collect())
}
