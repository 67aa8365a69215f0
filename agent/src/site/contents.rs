//! What is in a site's folder, and which of it the agent may replace or remove.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tracewell::export::is_twl;
use tracewell::export::report::index_html;

use super::ledger::{Fingerprint, Ledger};
use super::runs::{self, StoredRun, run_number};
use crate::bundle;

pub const BARE_VIEWER: &str = "viewer.html";

/// The viewer of version 0.1.0, whose sites have no ledger.
const FIRST_VIEWER: [(&str, Fingerprint); 6] = [
    (
        bundle::PAGE,
        Fingerprint {
            bytes: 594,
            crc32: 0xa2c8_155f,
        },
    ),
    (
        "viewer.js",
        Fingerprint {
            bytes: 108_642,
            crc32: 0x2ac1_8def,
        },
    ),
    (
        "viewer.wasm",
        Fingerprint {
            bytes: 5_965_805,
            crc32: 0xdf90_5439,
        },
    ),
    (
        "sql.wasm",
        Fingerprint {
            bytes: 1_030_987,
            crc32: 0xf518_4a0e,
        },
    ),
    (
        "viewer.css",
        Fingerprint {
            bytes: 20_419,
            crc32: 0x2e20_ac05,
        },
    ),
    (
        "example.twl",
        Fingerprint {
            bytes: 101_063,
            crc32: 0x5ea6_147b,
        },
    ),
];
/// Every front page that lists runs holds this.
const LIST_TITLE: &str = "<title>Tracewell runs</title>";

pub struct Contents {
    folder: PathBuf,
    pub ledger: Ledger,
    /// The newest comes first.
    pub runs: Vec<StoredRun>,
}

/// The files that every run replaces.
pub fn shared_files() -> impl Iterator<Item = &'static str> {
    bundle::assets()
        .map(|(name, _)| name)
        .chain([BARE_VIEWER, bundle::PAGE])
}

impl Contents {
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            ledger: Ledger::read(folder)?,
            runs: runs::stored_runs(folder)?,
        })
    }

    /// Enters the runs that an agent without a ledger wrote. Their pages say which files belong to them.
    pub fn adopt_unlisted_runs(&mut self) {
        for stored in &self.runs {
            if self.ledger.files.contains_key(&stored.run.page) {
                continue;
            }
            for name in &stored.files {
                if name.ends_with(".twl") && !File::open(self.folder.join(name)).is_ok_and(is_twl) {
                    continue;
                }
                if let Some(fingerprint) = Fingerprint::of_file(&self.folder, name) {
                    self.ledger.files.insert(name.clone(), fingerprint);
                }
            }
        }
    }

    /// Fails if one of the [`shared_files`] is there, and is not as an agent wrote it.
    pub fn refuse_foreign_files(&self) -> Result<()> {
        for name in shared_files() {
            if self.folder.join(name).symlink_metadata().is_err() || self.is_ours(name)? {
                continue;
            }
            let problem = match self.ledger.files.contains_key(name) {
                true => "was changed after Tracewell wrote it",
                false => "is not Tracewell's",
            };
            let folder = self.folder.display();
            bail!(
                "{folder}: its {name} {problem}, and a site needs that name; move it away, or name another folder"
            );
        }
        Ok(())
    }

    fn is_ours(&self, name: &str) -> Result<bool> {
        let Some(found) = Fingerprint::of_file(&self.folder, name) else {
            return Ok(false);
        };
        let asset = if name == BARE_VIEWER {
            bundle::PAGE
        } else {
            name
        };
        if self.ledger.files.get(name) == Some(&found)
            || FIRST_VIEWER.contains(&(asset, found))
            || Fingerprint::of_content(name, &bundle::bytes(asset)?) == found
        {
            return Ok(true);
        }
        if name != bundle::PAGE {
            return Ok(false);
        }
        if Fingerprint::of_content(name, &self.front_page(&self.runs)?) == found {
            return Ok(true);
        }
        // Without a ledger, the front page may also be one from before runs were removed by hand.
        let html = String::from_utf8_lossy(&runs::read(&self.folder, name)?).into_owned();
        let shows_runs = html.contains(LIST_TITLE)
            || runs::linked_traces(&html)
                .iter()
                .any(|trace| run_number(trace).is_some());
        Ok(shows_runs && !self.ledger.files.contains_key(name))
    }

    pub fn front_page(&self, listed: &[StoredRun]) -> Result<Vec<u8>> {
        match listed {
            [] => bundle::bytes(bundle::PAGE),
            [only] => runs::read(&self.folder, &only.run.page),
            _ => Ok(index_html(&Vec::from_iter(
                listed.iter().map(|stored| stored.run.clone()),
            ))
            .into_bytes()),
        }
    }

    /// The newest `keep` runs, counting those that are `about_to_be_added`.
    pub fn kept_runs(&self, keep: Option<NonZeroUsize>, about_to_be_added: usize) -> &[StoredRun] {
        let count = keep.map_or(usize::MAX, |keep| keep.get() - about_to_be_added);
        &self.runs[..count.min(self.runs.len())]
    }

    /// The files in the ledger that belong to any run but the `kept`, by run. That includes the remains of a run that
    /// was never finished.
    pub fn files_of_other_runs(&self, kept: &[StoredRun]) -> BTreeMap<u64, Vec<String>> {
        let kept: BTreeSet<u64> = kept.iter().map(|stored| stored.number).collect();
        let mut files = BTreeMap::<u64, Vec<String>>::new();
        for name in self.ledger.files.keys() {
            if let Some(number) = run_number(name).filter(|number| !kept.contains(number)) {
                files.entry(number).or_default().push(name.clone());
            }
        }
        files
    }
}
