//! A folder for a static host: the viewer, a page for each run, and the runs' traces and figures in `traces/`.
//!
//! The folder may hold other files too. The agent replaces or removes only what it wrote itself.

mod contents;
mod ledger;
mod runs;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tracewell::Error;
use tracewell::export::report::{Figures, Page, Run, before_linked};
use tracewell::model::Trace;

use self::contents::{BARE_VIEWER, Contents, shared_files};
use self::ledger::Fingerprint;
use self::runs::{TRACES, run_name};
use crate::output::{Audience, HeldSignals, Sources, write_whole};
use crate::{bundle, files, terminal};

/// Jobs that add to one folder at once take turns, by locking this file.
const LOCK: &str = "traces/.lock";

/// A run that is ready to be added: all the slow work is done.
pub struct NewRun<'a> {
    twl: File,
    /// The trace of the run that it is compared with.
    twl_before: Option<File>,
    page: &'a Page<'a>,
    figures: Figures,
    part_bytes: u64,
}

impl<'a> NewRun<'a> {
    /// A trace above `part_bytes`, unless that is 0, is cut into parts. `before` is the run that it is compared with.
    pub fn new(
        trace: &Trace,
        before: Option<&Trace>,
        page: &'a Page,
        figures: Figures,
        part_bytes: u64,
    ) -> Result<Self> {
        let twl = files::temporary_twl(trace)?;
        let twl_before = before.map(files::temporary_twl).transpose()?;
        Ok(Self {
            twl,
            twl_before,
            page,
            figures,
            part_bytes,
        })
    }
}

/// Fails now if [`update`] would have to overwrite a stranger's file, or to overwrite or remove one of `sources`.
pub fn check(
    folder: &Path,
    sources: &Sources,
    adds_run: bool,
    keep: Option<NonZeroUsize>,
) -> Result<()> {
    for name in shared_files().chain([ledger::FILE_NAME]) {
        sources.refuse_as_output(&folder.join(name))?;
    }
    // A folder that has no lock file yet must not get one from a mere check.
    let _lock = if folder.join(LOCK).is_file() {
        Some(lock(folder)?)
    } else {
        None
    };
    let mut contents = Contents::read(folder)?;
    contents.refuse_foreign_files()?;
    if keep.is_none() {
        return Ok(());
    }
    contents.adopt_unlisted_runs();
    for name in contents
        .files_of_other_runs(contents.kept_runs(keep, adds_run.into()))
        .values()
        .flatten()
    {
        if let Some(input) = sources.describe(&folder.join(name)) {
            bail!(Error::Usage(format!(
                "--keep would remove {input}; keep more runs, or use a copy of it"
            )));
        }
    }
    Ok(())
}

/// Adds a run if there is one, writes the viewer and the front page, and removes the runs beyond the newest `keep`.
///
/// `audience` is that of the inputs, and becomes that of a new site. A site that exists has an audience already, which
/// is that of its front page: a run that is added to a published site is published, and a private site stays private.
pub fn update(
    folder: &Path,
    run: Option<NewRun>,
    keep: Option<NonZeroUsize>,
    audience: Audience,
) -> Result<()> {
    let front_page = folder.join(bundle::PAGE);
    let site_audience = || {
        front_page
            .metadata()
            .ok()
            .map(|metadata| Audience::of(&front_page, &metadata))
    };
    let lock = {
        let audience = site_audience().unwrap_or(audience);
        audience
            .create_folder(&folder.join(TRACES))
            .with_context(|| could_not_write(folder))?;
        audience
            .create_empty_file(&folder.join(LOCK))
            .with_context(|| could_not_write(folder))?;
        lock(folder)?
    };
    let mut contents = Contents::read(folder)?;
    contents.refuse_foreign_files()?;
    contents.adopt_unlisted_runs();
    let earlier_audience = site_audience();
    let mut site = Site {
        folder: folder.to_owned(),
        contents,
        audience: earlier_audience.unwrap_or(audience),
    };

    // From here on files are only copied. A signal waits for that, so that the site is never left half changed.
    let held = HeldSignals::hold();
    if let Some(run) = run {
        site.add(run)?;
    }
    site.publish(keep)?;
    drop(held);
    drop(lock);

    let name = folder.display();
    if earlier_audience.is_none() && audience != Audience::Everyone {
        terminal::note(&format!(
            "{name} is as private as its input; for a web server that runs as another user, run `chmod -R a+rX {name}`"
        ));
    } else if site.audience.shared_with(audience) != site.audience {
        terminal::note(&format!(
            "the input is private, and this run can be read by all who can read the site {name}"
        ));
    }
    Ok(())
}

fn lock(folder: &Path) -> Result<File> {
    let lock = File::options()
        .write(true)
        .open(folder.join(LOCK))
        .with_context(|| could_not_write(folder))?;
    lock.lock().with_context(|| could_not_write(folder))?;
    Ok(lock)
}

fn could_not_write(folder: &Path) -> String {
    format!("{}: could not write", folder.display())
}

/// A stretch of a temporary `.twl` that becomes one file.
struct Part<'a> {
    name: String,
    twl: &'a File,
    offset: u64,
    bytes: u64,
}

impl<'a> Part<'a> {
    fn all_of(twl: &'a File, run: &str, part_bytes: u64) -> Result<Vec<Self>> {
        let size = twl.metadata()?.len();
        let bytes = if part_bytes == 0 { size } else { part_bytes };
        let count = size.div_ceil(bytes);
        let part = |index: u64| {
            let suffix = if count == 1 {
                String::new()
            } else {
                format!(".{:03}", index + 1)
            };
            Self {
                name: format!("{TRACES}/{run}.twl{suffix}"),
                twl,
                offset: index * bytes,
                bytes,
            }
        };
        Ok((0..count).map(part).collect())
    }

    fn content(&self) -> io::Result<impl Read> {
        let mut twl = self.twl;
        twl.seek(SeekFrom::Start(self.offset))?;
        Ok(twl.take(self.bytes))
    }

    fn names(parts: &[Self]) -> Vec<String> {
        parts.iter().map(|part| part.name.clone()).collect()
    }
}

/// A site whose lock is held.
struct Site {
    folder: PathBuf,
    contents: Contents,
    audience: Audience,
}

impl Site {
    fn add(&mut self, new: NewRun) -> Result<()> {
        let last_number = runs::numbers_in_use(&self.folder)?.pop_last().unwrap_or(0);
        let name = run_name(last_number + 1);
        let parts = Part::all_of(&new.twl, &name, new.part_bytes)?;
        let parts_before = match &new.twl_before {
            Some(twl) => Part::all_of(twl, &format!("{name}.before"), new.part_bytes)?,
            None => Vec::new(),
        };
        let summary_html = format!(
            "{}{}",
            new.page.summary_html,
            before_linked(&Part::names(&parts_before))
        );
        let page = Page {
            summary_html: &summary_html,
            ..*new.page
        };
        let added = jiff::Timestamp::now()
            .strftime("%Y-%m-%d %H:%M UTC")
            .to_string();
        let run = Run {
            title: page.title.to_owned(),
            added,
            figures: new.figures,
            page: String::new(),
        };
        // The figures come last: a run is listed only once it is whole.
        let texts = [
            (
                format!("{name}.html"),
                page.linking(&Part::names(&parts))?.into_bytes(),
            ),
            (
                format!("{TRACES}/{name}.json"),
                serde_json::to_vec_pretty(&run)?,
            ),
        ];

        // The ledger comes first, so that `--keep` can remove what a full disk or SIGKILL leaves of the run.
        for part in parts.iter().chain(&parts_before) {
            self.contents
                .ledger
                .files
                .insert(part.name.clone(), Fingerprint::of_binary(part.content()?)?);
        }
        for (name, content) in &texts {
            self.contents
                .ledger
                .files
                .insert(name.clone(), Fingerprint::of_content(name, content));
        }
        self.save_ledger()?;

        for part in parts.iter().chain(&parts_before) {
            write_whole(&self.folder.join(&part.name), self.audience, |out| {
                Ok(io::copy(&mut part.content()?, out)?)
            })?;
        }
        for (name, content) in &texts {
            self.write(name, content)?;
        }
        self.contents.runs = runs::stored_runs(&self.folder)?;
        Ok(())
    }

    fn publish(&mut self, keep: Option<NonZeroUsize>) -> Result<()> {
        let kept = self.contents.kept_runs(keep, 0);
        let front_page = self.contents.front_page(kept)?;
        let stale = self.contents.files_of_other_runs(kept);

        for name in shared_files() {
            let content = match name {
                bundle::PAGE => front_page.clone(),
                BARE_VIEWER => bundle::bytes(bundle::PAGE)?,
                asset => bundle::bytes(asset)?,
            };
            self.write(name, &content)?;
            self.contents
                .ledger
                .files
                .insert(name.to_owned(), Fingerprint::of_content(name, &content));
        }
        let removed = match keep {
            Some(_) => stale.values().try_for_each(|files| self.remove_run(files)),
            None => Ok(()),
        };
        self.save_ledger().and(removed)
    }

    /// A run in which somebody has changed a file stays whole, so that its page still opens.
    fn remove_run(&mut self, files: &[String]) -> Result<()> {
        if let Some(changed) = files
            .iter()
            .find(|name| !self.contents.ledger.vouches_for(&self.folder, name))
        {
            let path = self.folder.join(changed);
            terminal::note(&format!(
                "{} was changed after Tracewell wrote it, so its run is kept",
                path.display()
            ));
            return Ok(());
        }
        for name in files {
            let path = self.folder.join(name);
            fs::remove_file(&path)
                .with_context(|| format!("{}: could not remove", path.display()))?;
            self.contents.ledger.files.remove(name);
        }
        Ok(())
    }

    fn save_ledger(&self) -> Result<()> {
        self.write(
            ledger::FILE_NAME,
            &serde_json::to_vec_pretty(&self.contents.ledger)?,
        )
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        write_whole(&self.folder.join(name), self.audience, |out| {
            Ok(out.write_all(content)?)
        })
    }
}
