//! For tests: a film of a folder, with a frame before each write and each sync, and from any frame
//! what a card might hold had the power gone then. It knows only what [`super::disk`] tells it,
//! so a sync that is taken out of the code is one that it never hears of.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

type Inode = u64;
/// Paths below the folder, and their bytes; `None` is a folder.
pub type Image = BTreeMap<PathBuf, Option<Arc<[u8]>>>;

/// sled syncs its small files itself, so its folder counts as one thing.
const TABLE: &str = "journal/table";
const SECTOR_BYTES: usize = 512;

#[derive(Clone, PartialEq)]
enum Node {
    File(Arc<[u8]>),
    Folder(BTreeMap<PathBuf, Inode>),
}

pub struct Frame {
    nodes: HashMap<Inode, (PathBuf, Node)>,
    /// What is about to be synced, unless it is a write that comes next.
    synced: Option<Inode>,
}

impl Frame {
    /// The path that is about to be synced, and the bytes if it is a file.
    pub fn sync(&self) -> Option<(&Path, &[u8])> {
        let (path, node) = self.nodes.get(&self.synced?)?;
        Some((path, if let Node::File(bytes) = node { bytes } else { &[] }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// kill -9: every write stays.
    Kill,
    /// Nothing stays that was not synced.
    Lose,
    /// Each name and each file keeps what chance lets it: all, none, a start, or all but a sector.
    Tear,
}

pub struct Chance(pub u64);

impl Chance {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

pub struct Film {
    root: PathBuf,
    root_inode: Inode,
    pub frames: Vec<Frame>,
    /// Kept open, so that no inode's number is used again.
    open: HashMap<Inode, File>,
}

impl Film {
    /// All that is in `root` now counts as synced.
    pub fn begin(root: &Path) -> Self {
        let root_inode = fs::metadata(root).unwrap().ino();
        let mut film =
            Self { root: root.to_owned(), root_inode, frames: Vec::new(), open: HashMap::new() };
        film.shoot(None);
        film
    }

    pub fn shoot(&mut self, about_to_sync: Option<&File>) {
        let synced = about_to_sync.map(|file| file.metadata().unwrap().ino());
        let mut frame = Frame { nodes: HashMap::new(), synced };
        self.look(Path::new(""), &mut frame);
        self.frames.push(frame);
    }

    /// `None` for a file that sled has just removed.
    fn look(&mut self, path: &Path, frame: &mut Frame) -> Option<Inode> {
        let file = File::open(self.root.join(path)).ok()?;
        let found = file.metadata().unwrap();
        let node = if found.is_dir() {
            let names = fs::read_dir(self.root.join(path)).unwrap();
            let paths = names.map(|entry| path.join(entry.unwrap().file_name()));
            Node::Folder(
                paths.filter_map(|it| Some((it.clone(), self.look(&it, frame)?))).collect(),
            )
        } else {
            let mut bytes = vec![0; found.len() as usize];
            file.read_exact_at(&mut bytes, 0).ok()?;
            match self.frames.last().and_then(|last| last.nodes.get(&found.ino())) {
                Some((_, Node::File(same))) if **same == *bytes => Node::File(same.clone()),
                _ => Node::File(bytes.into()),
            }
        };
        self.open.insert(found.ino(), file);
        frame.nodes.insert(found.ino(), (path.to_owned(), node));
        Some(found.ino())
    }

    /// What the card holds after a crash at frame `at`, had the sync at `skipped` been left out.
    pub fn image(
        &self,
        at: usize,
        crash: Crash,
        skipped: Option<usize>,
        chance: &mut Chance,
    ) -> Image {
        let (mut synced, mut written) = (HashMap::new(), HashMap::new());
        for (index, frame) in self.frames[..=at].iter().enumerate() {
            let target = frame.sync().filter(|_| index < at && Some(index) != skipped);
            for (inode, (path, node)) in &frame.nodes {
                written.insert(*inode, node);
                let goes_along =
                    |target: &Path| target.starts_with(TABLE) && path.starts_with(TABLE);
                if index == 0 || target.is_some_and(|(it, _)| it == path || goes_along(it)) {
                    synced.insert(*inode, node);
                }
            }
        }
        let mut wreck = Wreck { synced, written, chance, image: Image::new() };
        wreck.add(Path::new(""), self.root_inode, crash);
        wreck.image
    }
}

struct Wreck<'a> {
    synced: HashMap<Inode, &'a Node>,
    written: HashMap<Inode, &'a Node>,
    chance: &'a mut Chance,
    image: Image,
}

impl Wreck<'_> {
    fn keeps_writes(&mut self, crash: Crash) -> bool {
        crash == Crash::Kill || crash == Crash::Tear && self.chance.below(2) == 0
    }

    fn add(&mut self, path: &Path, inode: Inode, mut crash: Crash) {
        if path == Path::new(TABLE) {
            crash = if self.keeps_writes(crash) { Crash::Kill } else { Crash::Lose };
        }
        match (self.written[&inode], self.synced.get(&inode).copied()) {
            (Node::File(new), old) => {
                let old = if let Some(Node::File(old)) = old { old.clone() } else { [].into() };
                let bytes = match crash {
                    Crash::Kill => new.clone(),
                    Crash::Tear if new.len() > old.len() => self.tear(old.len(), new).into(),
                    _ => old,
                };
                self.image.insert(path.to_owned(), Some(bytes));
            }
            (Node::Folder(new), old) => {
                let none = BTreeMap::new();
                let old = if let Some(Node::Folder(old)) = old { old } else { &none };
                self.image.insert(path.to_owned(), None);
                for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                    if let Some(inode) = if self.keeps_writes(crash) { new } else { old }.get(name)
                    {
                        self.add(name, *inode, crash);
                    }
                }
            }
        }
    }

    fn tear(&mut self, safe: usize, written: &[u8]) -> Vec<u8> {
        let (mut bytes, at) = (written.to_vec(), safe + self.chance.below(written.len() - safe));
        let sector = at / SECTOR_BYTES * SECTOR_BYTES;
        match self.chance.below(3) {
            0 => bytes.truncate(at),
            1 => bytes[at..].fill(0),
            _ => bytes[sector.max(safe)..written.len().min(sector + SECTOR_BYTES)].fill(0),
        }
        bytes
    }
}

/// Makes `root` hold just `image`.
pub fn restore(image: &Image, root: &Path) {
    fs::remove_dir_all(root).unwrap();
    for (path, bytes) in image {
        match bytes {
            Some(bytes) => fs::write(root.join(path), bytes).unwrap(),
            None => fs::create_dir(root.join(path)).unwrap(),
        }
    }
}

/// Told before each write, and with the file before each sync.
pub type Watcher = Arc<Mutex<dyn FnMut(Option<&File>) + Send>>;

thread_local! {
    pub static WATCHER: RefCell<Option<Watcher>> = const { RefCell::new(None) };
}

/// Says whether this thread is watched.
pub(super) fn tell(about_to_sync: Option<&File>) -> bool {
    WATCHER.with_borrow(|watcher| {
        watcher.as_ref().map(|watcher| watcher.lock().unwrap()(about_to_sync)).is_some()
    })
}
