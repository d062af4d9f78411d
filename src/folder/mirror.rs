//! On JetStream, this box's copy of the lab folder. Programs need real files.
//!
//! New and replaced files are followed in the order in which they were written. A removal leaves
//! nothing to follow, so whoever removes a file also changes the value [`REMOVALS`].

use std::io;

use super::{FolderPath, LabFolder, open_cache, tree};
use crate::record::random_hex;
use crate::store::{LAB_FOLDER, Store, Written, disk, on_disk};

/// In the cache.
pub const FOLDER: &str = "copy";
/// Only one file is copied at a time, so a crash leaves no more than this behind.
const INCOMING: &str = "incoming";
const REMOVALS: &str = "folder-removals";

#[derive(Default)]
pub struct Mirror {
    /// The revision of the last file that was copied.
    copied: u64,
    /// Where to go back to after a removal, since a file there had a folder in its way, or the reverse.
    blocked: Option<u64>,
    /// [`REMOVALS`] as it was before the last look for removed files.
    removals: Option<Option<Vec<u8>>>,
}

pub async fn note_removal(store: &(dyn Store + 'static)) -> io::Result<()> {
    store.update(REMOVALS, |stamp| *stamp = Some(random_hex::<8>())).await
}

impl Mirror {
    /// Safe to cancel.
    pub async fn refresh(&mut self, folder: &LabFolder) -> io::Result<()> {
        // These come first, since they make room.
        let removals = Some(folder.store.get(REMOVALS).await?);
        if removals != self.removals {
            drop_removed(folder).await?;
            self.removals = removals;
            self.copied = self.blocked.take().unwrap_or(self.copied);
        }
        while let Some(written) = folder.store.next_written(LAB_FOLDER, self.copied).await? {
            if !copy(folder, &written).await? {
                self.blocked.get_or_insert(self.copied);
            }
            self.copied = written.revision;
        }
        Ok(())
    }
}

async fn drop_removed(folder: &LabFolder) -> io::Result<()> {
    let (cache, mut paths) = (folder.cache.clone(), vec![FolderPath::default()]);
    on_disk(move || open_cache(&cache)).await?;
    while let Some(path) = paths.pop() {
        let key = path.key().trim_end_matches('/').to_owned();
        let files = folder.store.list(&key, "", usize::MAX).await?;
        let folders = folder.store.folders(&key, "").await?;
        paths.extend(folders.iter().map(|name| FolderPath(path.join(name))));
        let here = folder.root.join(path.as_str());
        let removing = on_disk(move || {
            let mut gone = if here.is_dir() { tree::names(&here)? } else { Vec::new() };
            gone.retain(|(name, is_folder)| {
                !if *is_folder { &folders } else { &files }.contains(name)
            });
            gone.iter().try_for_each(|(name, _)| disk::remove_tree(&here.join(name)))?;
            Ok(!gone.is_empty())
        });
        if removing.await? {
            folder.changed.send_replace(());
        }
    }
    Ok(())
}

/// False if something is in its way. A copy gets the time at which its file was stored, by which
/// a later start knows it.
async fn copy(folder: &LabFolder, Written { key, time, .. }: &Written) -> io::Result<bool> {
    let path = key.strip_prefix(LAB_FOLDER).and_then(|path| FolderPath::parse(path).ok());
    let Some(path) = path.filter(|path| path.key() == *key) else { return Ok(true) };
    let (target, time) = (folder.root.join(path.as_str()), *time);
    let (known, incoming) = (target.clone(), folder.cache.join(INCOMING));
    match on_disk(move || known.metadata()).await {
        Ok(found) if found.is_dir() => return Ok(false),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => return Ok(false),
        Ok(found) if found.modified()? == time => return Ok(true),
        _ => {}
    }
    let Some(mut blob) = folder.store.open_blob(key, 0).await? else { return Ok(true) };
    let file = on_disk(move || {
        disk::remove_tree(&incoming)?;
        disk::make_folder(&incoming)?;
        disk::ensure_room(&incoming, blob.bytes)?;
        tempfile::NamedTempFile::new_in(incoming)
    })
    .await?;
    let (file, _) = disk::fill(file, &mut blob.reader).await?;
    on_disk(move || file.as_file().set_modified(time).and_then(|()| disk::publish(file, &target)))
        .await?;
    folder.changed.send_replace(());
    Ok(true)
}
