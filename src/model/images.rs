//! Which of a thread's images are sent as images. Every file is also named by its path.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard};

use crate::limits::model::{IMAGE_BYTES_MAX, IMAGES_BYTES_MAX, IMAGES_MAX, IMAGES_REFUSED_MAX};
use crate::mutex::lock;
use crate::record::FileRef;

#[derive(Clone, Copy)]
struct Image {
    /// Its place among all the files of the transcript.
    place: u64,
    identity: u64,
    bytes: u64,
}

/// The newest images that fit in one request, oldest first.
#[derive(Clone, Default)]
pub struct Images(VecDeque<Image>);

impl Images {
    pub fn offer(&mut self, place: u64, file: &FileRef) {
        let types = ["image/png", "image/jpeg", "image/gif", "image/webp"];
        if !types.contains(&file.media_type.as_str()) || file.bytes > IMAGE_BYTES_MAX {
            return;
        }
        let mut identity = DefaultHasher::new();
        file.name.hash(&mut identity);
        self.0.push_back(Image { place, identity: identity.finish(), bytes: file.bytes });
        while self.0.len() > IMAGES_MAX
            || self.0.iter().map(|image| image.bytes).sum::<u64>() > IMAGES_BYTES_MAX
        {
            self.0.pop_front();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, place: u64) -> bool {
        self.0.iter().any(|image| image.place == place)
    }

    /// Gives up all but the newest, since one bad image should not hide the next; then that too.
    pub fn give_way(&mut self) -> Self {
        let dropped = self.0.len().saturating_sub(1).max(1).min(self.0.len());
        Self(self.0.drain(..dropped).collect())
    }
}

/// Images that the server would not take, so that later calls do not fail on them first.
#[derive(Default)]
pub struct Refused(Mutex<VecDeque<u64>>);

impl Refused {
    fn identities(&self) -> MutexGuard<'_, VecDeque<u64>> {
        lock(&self.0)
    }

    pub fn add(&self, images: &Images) {
        let mut refused = self.identities();
        refused.extend(images.0.iter().map(|image| image.identity));
        let excess = refused.len().saturating_sub(IMAGES_REFUSED_MAX);
        refused.drain(..excess);
    }

    pub fn remove_from(&self, images: &mut Images) {
        let refused = self.identities();
        images.0.retain(|image| !refused.contains(&image.identity));
    }
}
