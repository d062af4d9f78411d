//! The real turn, journal, store and tools, crashed before each of their writes and syncs.
//!
//! A seeded story is filmed once. From every frame a box is started on what the card would hold,
//! is held to its promises, and is used further. `BOTHY_SEED` chooses another story and other tears.

mod client;
mod equipment;
mod jobs;
mod model;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::access::Secrets;
use crate::app::{App, load_setup};
use crate::config::Config;
use crate::journal::local::LocalJournal;
use crate::runs;
use crate::store::LocalStore;
use crate::store::power_cut::{self, Chance, Crash, Film, Image, WATCHER, Watcher};
use crate::tls::{self, Certificates};
use client::{Acks, Checked, Client, THREADS};

/// What no crash undoes.
#[derive(Clone, Default, PartialEq)]
struct World {
    acks: Acks,
    /// A line for each tool that ran.
    ran: String,
    /// Likewise for the runs outside turns, and their cleanups.
    equipment: String,
}

/// A box's life: the card and the world at each frame.
struct Life {
    film: Film,
    worlds: Vec<World>,
}

impl Life {
    fn shoot(&mut self, about_to_sync: Option<&File>, world: World) {
        self.film.shoot(about_to_sync);
        self.worlds.push(world);
    }

    fn frames(&self) -> std::ops::Range<usize> {
        0..self.worlds.len()
    }
}

struct Lab {
    folder: tempfile::TempDir,
    seed: u64,
    chance: Chance,
    boots: usize,
    certificates: Arc<Certificates>,
}

impl Lab {
    fn new() -> Self {
        let seed = std::env::var("BOTHY_SEED").map_or(1, |seed| seed.parse().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let (state_dir, names) = (folder.path().to_owned(), Vec::new());
        let settings = tls::Settings { state_dir, names, cert_file: None, key_file: None };
        let certificates = Certificates::open(settings).unwrap();
        let lab = Self { folder, seed, chance: Chance(seed), boots: 0, certificates };
        fs::create_dir(lab.path("state")).unwrap();
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn boot(&self, model_url: &str) -> Checked<(Arc<App>, Arc<LocalJournal>)> {
        let command = |name, tags| {
            format!(
                r#"{{name: {name}, description: Leave a mark, tags: [{tags}], directory: /,
                    run: [sh, -c, 'echo "$1" >>"$0"; echo marked', {:?}, "{{word}}"],
                    parameters: {{word: {{required: true}}}}}}"#,
                self.path("ran")
            )
        };
        let config = Config::from_yaml(&format!(
            "llm: {{provider: openai, model: m, base_url: '{model_url}', context_tokens: 1000000}}\n\
             harness: {{builtins: []}}\ncommands: [{}, {}, {}]",
            command("free", ""),
            command("gated", "'ai:confirm'"),
            equipment::commands(&self.path("equipment")),
        ));
        let state: Arc<Path> = self.path("state").into();
        let (journal, store) =
            (Arc::new(LocalJournal::open(&state)?), Arc::new(LocalStore::open(&state)?));
        let recovered =
            runs::recover(&state, &Secrets::new(store.clone(), &state), Arc::default(), &[]).await;
        let folder = crate::folder::LabFolder::new(store.clone(), &state);
        let setup =
            load_setup(config, state, store.clone(), &recovered.instruments, folder).await?;
        let app = App::new(setup, recovered, journal.clone(), store, self.certificates.clone())?;
        app.runs.log_recovered();
        app.threads.recover_all().await?;
        Ok((app, journal))
    }

    /// Starts a box on the state as it is, and checks it before and after `story`.
    fn live(
        &mut self,
        world: World,
        is_filmed: bool,
        story: impl AsyncFnOnce(&Client) -> Checked,
    ) -> Checked<Life> {
        self.boots += 1;
        let log = self.path("equipment");
        fs::write(self.path("ran"), &world.ran)?;
        fs::write(&log, &world.equipment)?;
        let (acks, ran) = (Arc::new(Mutex::new(world.acks.clone())), self.path("ran"));
        let life = Life { film: Film::begin(&self.path("state")), worlds: vec![world.clone()] };
        let life = Arc::new(Mutex::new(Some(life)));
        let (noted, filmed, filmed_log) = (acks.clone(), life.clone(), log.clone());
        let watcher: Watcher = Arc::new(Mutex::new(move |about_to_sync: Option<&File>| {
            if let Some(life) = filmed.lock().unwrap().as_mut().filter(|_| is_filmed) {
                let acks = noted.lock().unwrap().clone();
                let [ran, equipment] =
                    [&ran, &filmed_log].map(|it| fs::read_to_string(it).unwrap());
                life.shoot(about_to_sync, World { acks, ran, equipment });
            }
        }));
        WATCHER.set(Some(watcher.clone()));
        let for_threads = watcher.clone();
        // With one disk thread, nothing changes while a frame is taken.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(1)
            .on_thread_start(move || WATCHER.set(Some(for_threads.clone())))
            .build()?;
        runtime.block_on(async {
            let model = model::start(self.boots).await;
            let (app, journal) = self.boot(&model.url).await?;
            let caller = app.access.account_named(None).await?.caller();
            let (client, ran) =
                (Client { app, journal, caller, acks }, || fs::read_to_string(self.path("ran")));
            if !model.seen().is_empty() || ran()? != world.ran {
                return Err("something ran unasked at the start".into());
            }
            client.check(&ran()?).await?;
            equipment::check(&client, &log).await?;
            story(&client).await?;
            client.app.shutdown.drained().await;
            client.check(&ran()?).await?;
            equipment::check(&client, &log).await?;
            let mut requests = model.seen().into_iter().filter(|seen| !seen.body.is_empty());
            Checked::Ok(requests.try_for_each(|request| model::check_history(&request))?)
        })?;
        drop(runtime);
        watcher.lock().unwrap()(None);
        Ok(life.lock().unwrap().take().expect("it is taken only here"))
    }

    fn film_the_story(&mut self) -> Life {
        let mut chance = Chance(self.seed);
        let mut prompts = ["free,", "gated,free", ""].map(|tools| {
            format!("do {tools} {} {}", chance.below(9000), "and so on ".repeat(chance.below(200)))
        });
        prompts.rotate_left(chance.below(3));
        let ([kept, deleted], log) = (THREADS, self.path("equipment"));
        let story = async |client: &Client| {
            for (index, prompt) in prompts.iter().enumerate() {
                client.say(kept, prompt, index == 1).await?;
            }
            client.say(deleted, "do  9 briefly", false).await?;
            client.rename(kept, "A new title").await?;
            client.delete(deleted).await?;
            equipment::operate(client, &log).await
        };
        self.live(World::default(), true, story).unwrap()
    }

    fn go_on_from(&mut self, image: &Image, world: &World, is_filmed: bool) -> Checked<Life> {
        power_cut::restore(image, &self.path("state"));
        let log = self.path("equipment");
        self.live(world.clone(), is_filmed, async |client| {
            if equipment::was_operated(client) {
                equipment::operate(client, &log).await?;
            }
            client.carry_on(THREADS[0]).await?;
            client.say(THREADS[0], "do  9 after the crash", false).await
        })
    }

    /// The frames worth a crash: of those that leave the same card, the last has promised most.
    fn wrecks(&mut self, life: &Life, crash: Crash, skipped: Option<usize>) -> Vec<(usize, Image)> {
        let wreck = |at| (at, life.film.image(at, crash, skipped, &mut self.chance));
        let mut wrecks: Vec<_> = life.frames().rev().map(wreck).collect();
        wrecks.dedup_by(|(at, image), (later, same)| {
            image == same && life.worlds[*later].acks.starts_with(&life.worlds[*at].acks)
        });
        wrecks.reverse();
        wrecks
    }

    fn crash_everywhere(mut self, crash: Crash) {
        let (life, seed) = (self.film_the_story(), self.seed);
        let wrecks = self.wrecks(&life, crash, None);
        assert!(wrecks.len() > 20 && life.worlds.last().unwrap().ran.lines().count() == 3);
        for (at, image) in wrecks {
            let fail = |broken| panic!("seed {seed}, {crash:?} at frame {at}: {broken}");
            let is_twice = self.chance.below(4) == 0;
            let next = self.go_on_from(&image, &life.worlds[at], is_twice).unwrap_or_else(fail);
            if is_twice {
                let again = self.chance.below(next.worlds.len());
                let image = next.film.image(again, crash, None, &mut self.chance);
                let outcome = self.go_on_from(&image, &next.worlds[again], false);
                outcome.map_err(|it| format!("again at {again}: {it}").into()).unwrap_or_else(fail);
            }
        }
        println!("seed {seed}, {crash:?}: {} frames, {} starts", life.worlds.len(), self.boots);
    }
}

#[test]
fn the_promises_hold_after_a_kill_anywhere() {
    Lab::new().crash_everywhere(Crash::Kill);
}

#[test]
fn the_promises_hold_when_all_unsynced_writes_are_lost() {
    Lab::new().crash_everywhere(Crash::Lose);
}

#[test]
fn the_promises_hold_when_unsynced_writes_are_torn() {
    Lab::new().crash_everywhere(Crash::Tear);
}

/// The kind of a log's last record, or what else is being synced.
fn kind_of_sync(path: &Path, bytes: &[u8]) -> String {
    let last = String::from_utf8_lossy(bytes.rsplit(|byte| *byte == b'\n').nth(1).unwrap_or(&[]));
    match path.components().count() {
        _ if path.starts_with("journal/table") => "table",
        2 if path.starts_with("runs/open") => "run's start",
        2 if path.starts_with("runs/ended") => "run's end",
        3 if path.starts_with("journal/logs") => "log's name",
        _ if path.starts_with("journal/logs") => last.split('"').nth(1).unwrap_or_default(),
        3 if path.starts_with("store/.incoming") => "attachment",
        _ => "",
    }
    .to_owned()
}

#[test]
fn a_sync_that_is_left_out_is_caught() {
    let mut lab = Lab::new();
    let life = lab.film_the_story();
    let sound: Vec<_> =
        life.frames().map(|at| life.film.image(at, Crash::Lose, None, &mut lab.chance)).collect();
    let mut missed = Vec::new();
    for (kind, broken) in [
        ("turn", "acknowledged: Prompt"),
        ("answer", "acknowledged: Answer"),
        ("deferred", "acknowledged: Waiting"),
        ("start", "left no record"),
        ("result", "acknowledged: Record(Result"),
        ("end", "lost what was acknowledged"),
        ("title", "lost what was acknowledged"),
        ("attachment", "acknowledged: Prompt"),
        ("log's name", "acknowledged: Prompt"),
        ("run's start", "acknowledged: Run"),
        ("run's end", "acknowledged: Run"),
        ("table", "lost what was acknowledged"),
    ] {
        let is_of_kind = |at: &usize| {
            life.film.frames[*at]
                .sync()
                .is_some_and(|(path, bytes)| kind_of_sync(path, bytes) == kind)
        };
        let caught = life.frames().rev().filter(is_of_kind).find_map(|skipped| {
            let mut wrecks = lab.wrecks(&life, Crash::Lose, Some(skipped));
            wrecks.retain(|(at, image)| *image != sound[*at]);
            let mut faults = wrecks.iter().take(3).filter_map(|(at, image)| {
                lab.go_on_from(image, &life.worlds[*at], false).err().map(|it| it.to_string())
            });
            faults.find(|fault| fault.contains(broken))
        });
        missed.extend(caught.is_none().then_some(kind));
    }
    assert!(missed.is_empty(), "seed {}: nothing noticed a missing sync of {missed:?}", lab.seed);
}
