//! The CA's directory: making it, checking it, repairing it and replacing it.
//!
//! A new CA is written beside the directory and renamed into place, so a power cut leaves all of
//! it or none. Any other loss comes after devices may have trusted the root, and only the owner
//! may replace that.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rcgen::{Issuer, KeyPair};
use serde_json::{Value, json};

use super::certificate::{Certificate, Identity, Pem};
use super::clock::Date;
use super::constraints::Constraints;
use super::files::{self, PRIVATE, PUBLIC};
use super::mint::{self, Signer};
use super::names::Name;
use super::survey::{Machine, Survey, ThisMachine};
use super::{Settings, TlsError};

const FORMAT: u64 = 1;

/// The paths of one CA.
pub struct Directory {
    path: PathBuf,
    pub root: PathBuf,
    pub issuer: PathBuf,
    pub leaf: PathBuf,
    /// The directory's format, and the last synchronized time.
    record: PathBuf,
}

/// A CA as found on disk.
pub struct Authority {
    pub root: Certificate,
    /// Without it the stored leaf still serves, but cannot be renewed.
    pub issuer: Result<(Identity, Signer), TlsError>,
    /// Whether `root` is the issuer's spare copy, because `root.crt` is lost.
    pub root_is_spare: bool,
}

impl Directory {
    pub fn of(state_dir: &Path) -> Self {
        Self::at(state_dir.join("ca"))
    }

    fn at(path: PathBuf) -> Self {
        Self {
            root: path.join("root.crt"),
            issuer: path.join("issuer.pem"),
            leaf: path.join("leaf.pem"),
            record: path.join("record.json"),
            path,
        }
    }

    pub fn lock(&self) -> Result<File, TlsError> {
        files::lock(&self.path.with_extension("lock"))
    }

    /// Whether no part of a CA is here. A file that cannot be examined counts as a part.
    pub fn is_blank(&self) -> bool {
        [&self.root, &self.issuer, &self.leaf].into_iter().all(|path| match fs::metadata(path) {
            Ok(file) => file.len() == 0,
            Err(cause) => cause.kind() == io::ErrorKind::NotFound,
        })
    }

    /// Whether devices may trust an earlier root, even if the whole directory is gone.
    pub fn has_held_a_ca(&self) -> bool {
        [&self.witness(), &self.root, &self.issuer, &self.leaf].iter().any(|path| path.exists())
    }

    /// An empty file that stays when the directory is deleted.
    fn witness(&self) -> PathBuf {
        self.path.with_extension("made")
    }

    /// Makes a new CA, and returns where the old directory went, if there was one.
    pub fn create(&self, host: &str, survey: &Survey) -> Result<Option<PathBuf>, TlsError> {
        let last_good_seconds = self.last_good_seconds()?;
        let made = mint::authority(host, &Constraints::for_new_root(survey))?;
        let draft = Self::at(self.path.with_extension("draft"));
        if draft.path.exists() {
            fs::remove_dir_all(&draft.path).map_err(TlsError::file(&draft.path))?;
        }
        files::make_private_directory(&draft.path)?;
        files::give_to_directory_owner(&draft.path).map_err(TlsError::file(&draft.path))?;
        draft.record_good_time(last_good_seconds)?;
        files::replace(&draft.issuer, &made.issuer_pem, PRIVATE)?;
        files::replace(&draft.root, &made.root_pem, PUBLIC)?;

        let aside = self.path.exists().then(|| self.free_place_aside());
        if let Some(aside) = &aside {
            files::rename(&self.path, aside)?;
        }
        files::rename(&draft.path, &self.path)?;
        files::replace(&self.witness(), "", PRIVATE)?;
        Ok(aside)
    }

    fn free_place_aside(&self) -> PathBuf {
        let mut places = (1u64..).map(|number| self.path.with_extension(format!("old-{number}")));
        places.find(|place| !place.exists()).expect("a directory has fewer than 2^64 entries")
    }

    pub fn load(&self) -> Result<Authority, TlsError> {
        let (root, root_is_spare) = match self.root_in(&self.root) {
            Ok(root) => (root, false),
            Err(loss) if loss.is_loss() => {
                (self.root_in(&self.issuer).or(Err(damage(loss)))?, true)
            }
            Err(other) => return Err(other),
        };
        Ok(Authority { issuer: self.issuer_under(&root).map_err(damage), root, root_is_spare })
    }

    fn root_in(&self, path: &Path) -> Result<Certificate, TlsError> {
        let pem = Pem::read(path)?;
        let root = pem.certificates()?.into_iter().find(|found| found.is_signed_by(found));
        root.ok_or_else(|| pem.problem("holds no intact root certificate"))
    }

    fn issuer_under(&self, root: &Certificate) -> Result<(Identity, Signer), TlsError> {
        let pem = Pem::read(&self.issuer)?;
        let issuer = Identity::from_pem(&pem, &pem)?;
        if !issuer.certificate.is_signed_by(root) {
            return Err(pem.problem("was not signed by root.crt"));
        }
        let signer = KeyPair::try_from(&pem.key()?)
            .and_then(|key| Issuer::from_ca_cert_der(&issuer.certificate.der, key))
            .map_err(|cause| pem.problem(cause))?;
        Ok((issuer, signer))
    }

    /// The stored leaf, if it is intact and leads to `root`.
    pub fn leaf_under(&self, root: &Certificate) -> Option<Identity> {
        let pem = Pem::read(&self.leaf).ok()?;
        let [leaf, issuer] = &pem.certificates().ok()?[..] else { return None };
        let chained = leaf.is_signed_by(issuer) && issuer.is_signed_by(root);
        Identity::from_pem(&pem, &pem).ok().filter(|_| chained)
    }

    /// The last synchronized time on record, or 0. Refuses a directory of a newer format.
    pub fn last_good_seconds(&self) -> Result<i64, TlsError> {
        let record = match files::read(&self.record) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or(Value::Null),
            Err(loss) if loss.is_loss() => Value::Null,
            Err(other) => return Err(other),
        };
        match record["format"].as_u64() {
            Some(format) if format > FORMAT => {
                Err(TlsError::Newer { path: self.record.clone(), format })
            }
            _ => Ok(record["last_good_seconds"]
                .as_u64()
                .and_then(|s| s.try_into().ok())
                .unwrap_or(0)),
        }
    }

    pub fn record_good_time(&self, seconds: i64) -> Result<(), TlsError> {
        let record = json!({ "format": FORMAT, "last_good_seconds": seconds });
        files::replace(&self.record, &format!("{record}\n"), PRIVATE)
    }
}

fn damage(error: TlsError) -> TlsError {
    if error.is_loss() { TlsError::Damaged(error.into()) } else { error }
}

/// What `bothy ca` shows.
pub struct Inspection {
    pub root_path: PathBuf,
    pub root_pem: String,
    pub fingerprint: String,
    pub permitted: Vec<String>,
    /// The stored leaf's names and last day.
    pub leaf: Option<(Vec<String>, String)>,
    /// The box's names that the root does not permit.
    pub left_out: Vec<String>,
    pub issuer_problem: Option<TlsError>,
}

/// Reads the CA and changes nothing.
pub fn inspect(settings: &Settings) -> Result<Inspection, TlsError> {
    let directory = Directory::of(&settings.state_dir);
    directory.last_good_seconds()?;
    if directory.is_blank() {
        return Err(TlsError::Absent(settings.state_dir.clone()));
    }
    let Authority { root, issuer, .. } = directory.load()?;
    let Constraints { domains, subnets } = &root.constraints;
    let names = Survey::take(&ThisMachine, &settings.names)?.names;
    let left_out = names.iter().filter(|name| !root.constraints.permits(name));
    let leaf = directory.leaf_under(&root).map(|Identity { certificate, .. }| {
        let names = certificate.names.iter().map(Name::to_string).collect();
        (names, Date(certificate.not_after_seconds).to_string())
    });
    Ok(Inspection {
        root_path: directory.root,
        root_pem: root.pem(),
        fingerprint: root.fingerprint(),
        permitted: domains.iter().cloned().chain(subnets.iter().map(|s| s.to_string())).collect(),
        leaf,
        left_out: left_out.map(Name::to_string).collect(),
        issuer_problem: issuer.err(),
    })
}

/// Replaces the CA with one for the box's present names, and returns where the old one went.
pub fn reset(settings: &Settings) -> Result<Option<PathBuf>, TlsError> {
    let survey = Survey::take(&ThisMachine, &settings.names)?;
    files::make_private_directory(&settings.state_dir)?;
    let directory = Directory::of(&settings.state_dir);
    let _lock = directory.lock()?;
    directory.create(&ThisMachine.host_name(), &survey)
}
