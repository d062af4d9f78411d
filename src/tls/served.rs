//! Works out what to serve from the disk, the clock and the box's names. It blocks.

use super::authority::{Authority, Directory};
use super::certificate::{Certificate, Identity, Pem};
use super::clock::{Clock, Date, Trust};
use super::files::{self, PRIVATE, PUBLIC};
use super::names::Name;
use super::survey::{Machine, Survey};
use super::{Settings, TlsError, mint};
use crate::limits::tls::{DAY_SECONDS, LEAF_NAMES_MAX};

const REPLACEMENT: &str = "the local CA's files were missing or empty, so a new CA was made; \
    trust the new root on every device, or restore the old CA from a backup";

/// The certificates in use.
#[derive(Clone, Debug)]
pub struct Served {
    pub root: Certificate,
    pub leaf: Identity,
    pub site: Option<Identity>,
    /// All of the box's names, whether or not the leaf may carry them.
    pub names: Vec<Name>,
    pub clock: Clock,
    /// What the owner should put right.
    pub warnings: Vec<String>,
    /// Whether a file could not be read, which may end with no change in [`Inputs`].
    failed: bool,
}

/// Everything that [`Served`] depends on: while this stays the same, there is nothing to do.
#[derive(PartialEq)]
pub struct Inputs {
    survey: Survey,
    files: Vec<files::Stamp>,
    synchronized: bool,
    hour: i64,
}

impl Inputs {
    pub fn gather(settings: &Settings, machine: &dyn Machine) -> Result<Self, TlsError> {
        let Directory { root, issuer, leaf, .. } = Directory::of(&settings.state_dir);
        let site = settings.cert_file.iter().chain(&settings.key_file);
        Ok(Self {
            survey: Survey::take(machine, &settings.names)?,
            files: [&root, &issuer, &leaf]
                .into_iter()
                .chain(site)
                .map(|p| files::stamp(p))
                .collect(),
            synchronized: machine.clock_is_synchronized(),
            hour: machine.wall_seconds() / 3600,
        })
    }
}

impl Served {
    /// At start, where a fault that leaves nothing to serve is an error.
    pub fn first(
        settings: &Settings,
        machine: &dyn Machine,
        inputs: &Inputs,
    ) -> Result<Self, TlsError> {
        let site = load_site(settings)?;
        files::make_private_directory(&settings.state_dir)?;
        let mut work = Work::new(settings, machine, inputs);
        let _lock = work.directory.lock()?;
        let is_new = work.directory.is_blank();
        let is_replacement = is_new && work.directory.has_held_a_ca();
        if is_new {
            work.directory.create(&machine.host_name(), &inputs.survey)?;
        }
        work.warnings.extend(is_replacement.then(|| REPLACEMENT.into()));
        let (root, leaf, clock) = work.local()?;
        if is_new {
            tracing::info!(fingerprint = %root.fingerprint(), "Made a new local CA");
        }
        Ok(work.finish(root, leaf, site, clock))
    }

    /// While running, where any fault is a warning and what worked before goes on serving.
    pub fn next(&self, settings: &Settings, machine: &dyn Machine, inputs: &Inputs) -> Self {
        let mut work = Work::new(settings, machine, inputs);
        // This warning lasts until a restart, or the owner would never see it in the console.
        work.warnings.extend(self.warnings.iter().find(|old| *old == REPLACEMENT).cloned());
        let site = load_site(settings);
        let site_failed = site.is_err();
        let site = site.unwrap_or_else(|error| {
            work.warnings.push(format!("{error}; the site certificate read earlier stays in use"));
            self.site.clone()
        });
        let local = work.directory.lock().and_then(|_lock| work.local());
        let failed = local.is_err() || site_failed;
        let (root, leaf, clock) = local.unwrap_or_else(|error| {
            work.warnings.push(error.to_string());
            (self.root.clone(), self.leaf.clone(), self.clock)
        });
        if root.der != self.root.der {
            tracing::warn!(fingerprint = %root.fingerprint(), "The local CA was replaced");
        }
        Self { failed, ..work.finish(root, leaf, site, clock) }
    }

    /// Whether another pass may help, even with the same [`Inputs`].
    pub fn is_troubled(&self, wall_seconds: i64) -> bool {
        self.failed || wall_seconds > self.leaf.certificate.not_after_seconds
    }

    /// The certificate for a client that asks for `name`. An expired one is never served.
    pub fn choose(&self, name: Option<&Name>, wall_seconds: i64) -> Option<&Identity> {
        let now_seconds = wall_seconds.max(self.clock.floor_seconds);
        let alive = |identity: &&Identity| now_seconds <= identity.certificate.not_after_seconds;
        let leaf = Some(&self.leaf).filter(alive);
        let site = self.site.as_ref().filter(alive);
        let covering = |identity: &&Identity| name.is_some_and(|n| identity.certificate.covers(n));
        site.filter(covering).or(leaf.filter(covering)).or(site).or(leaf)
    }
}

fn load_site(settings: &Settings) -> Result<Option<Identity>, TlsError> {
    match (&settings.cert_file, &settings.key_file) {
        (Some(chain), Some(key)) => {
            Identity::from_pem(&Pem::read(chain)?, &Pem::read(key)?).map(Some)
        }
        (None, None) => Ok(None),
        _ => Err(TlsError::HalfPair),
    }
}

/// One pass over the CA's directory, under its lock.
struct Work<'a> {
    directory: Directory,
    inputs: &'a Inputs,
    wall_seconds: i64,
    warnings: Vec<String>,
}

impl<'a> Work<'a> {
    fn new(settings: &Settings, machine: &dyn Machine, inputs: &'a Inputs) -> Self {
        Self {
            directory: Directory::of(&settings.state_dir),
            inputs,
            wall_seconds: machine.wall_seconds(),
            warnings: inputs.survey.warning.iter().cloned().collect(),
        }
    }

    fn local(&mut self) -> Result<(Certificate, Identity, Clock), TlsError> {
        let clock = self.read_clock()?;
        let Authority { root, issuer, root_is_spare } = self.directory.load()?;
        if root_is_spare {
            tracing::warn!("Restoring {} from its spare copy", self.directory.root.display());
            self.try_to_save(files::replace(&self.directory.root, &root.pem(), PUBLIC));
        }
        let names = self.permitted_names(&root);
        let stored = self.directory.leaf_under(&root);
        let clock = stored.as_ref().map_or(clock, |leaf| clock.knowing(&leaf.certificate));

        let suits = |leaf: &Certificate| leaf.names == names && clock.finds_fresh(leaf);
        let leaf = match (issuer, stored) {
            (Ok(_), Some(leaf)) if suits(&leaf.certificate) => leaf,
            (Ok((issuer, signer)), _) => {
                let text = mint::leaf(&issuer, &signer, &names, clock.leaf_life_seconds())?;
                self.try_to_save(files::replace(&self.directory.leaf, &text, PRIVATE));
                let pem = Pem { path: &self.directory.leaf, text };
                let leaf = Identity::from_pem(&pem, &pem)?;
                tracing::info!(names = %listed(&names), "Issued a certificate");
                leaf
            }
            (Err(error), Some(leaf)) if clock.now_seconds <= leaf.certificate.not_after_seconds => {
                let end = Date(leaf.certificate.not_after_seconds);
                self.warnings
                    .push(format!("the certificate ends on {end} and cannot be renewed: {error}"));
                leaf
            }
            (Err(error), _) => return Err(error),
        };
        Ok((root, leaf, clock))
    }

    fn read_clock(&mut self) -> Result<Clock, TlsError> {
        let last_good_seconds = self.directory.last_good_seconds()?;
        let clock = Clock::judge(self.wall_seconds, self.inputs.synchronized, last_good_seconds);
        match clock.trust {
            // Once a day, to spare the card.
            Trust::Synchronized
                if !(0..DAY_SECONDS).contains(&(clock.now_seconds - last_good_seconds)) =>
            {
                self.try_to_save(self.directory.record_good_time(clock.now_seconds));
            }
            Trust::Behind => self.warnings.push(format!(
                "the clock is behind: until it is set, certificates are dated {} or later",
                Date(clock.now_seconds)
            )),
            _ => {}
        }
        Ok(clock)
    }

    fn permitted_names(&mut self, root: &Certificate) -> Vec<Name> {
        let all = self.inputs.survey.names.iter().cloned();
        let (mut names, outside): (Vec<_>, Vec<_>) = all.partition(|n| root.constraints.permits(n));
        if !outside.is_empty() {
            self.warnings.push(format!(
                "the certificate leaves out {}, which the root does not permit; \
                 `bothy ca reset` makes a root that does",
                listed(&outside)
            ));
        }
        if names.len() > LEAF_NAMES_MAX {
            self.warnings.push(format!(
                "the certificate holds at most {LEAF_NAMES_MAX} names and leaves out {}; \
                 those in tls.names come first",
                listed(&names.split_off(LEAF_NAMES_MAX))
            ));
        }
        names
    }

    /// A full or read-only card must not take the server down with it.
    fn try_to_save(&mut self, outcome: Result<(), TlsError>) {
        self.warnings.extend(outcome.err().map(|error| format!("cannot write {error}")));
    }

    fn finish(
        mut self,
        root: Certificate,
        leaf: Identity,
        site: Option<Identity>,
        clock: Clock,
    ) -> Served {
        if let Some(end) = site.as_ref().map(|site| site.certificate.not_after_seconds)
            && self.wall_seconds.max(clock.floor_seconds) > end
        {
            self.warnings.push(format!(
                "tls.cert_file expired on {}; the local CA's certificate is served in its place",
                Date(end)
            ));
        }
        let names = self.inputs.survey.names.clone();
        Served { root, leaf, site, names, clock, warnings: self.warnings, failed: false }
    }
}

fn listed(names: &[Name]) -> String {
    names.iter().map(Name::to_string).collect::<Vec<_>>().join(", ")
}
