//! Runs a job's preprocessor, to learn which files it reads and to sum up what they come to.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::inputs::{Listing, Observed};
use super::key::{JobFiles, JobKey, SourceKey, SourceKeys};
use super::lookup::Record;
use super::pch::BuiltPrelude;
use super::run::{ATTEMPTS, Fault, Run, keeps_changing, wrote_nothing};
use super::witness::{Disturbance, Witness};
use crate::job::depfile::{self, SearchPath};
use crate::job::{DEPFILE, Header, Scan, Summary, digest};
use crate::support;
use crate::support::error::Error;
use crate::support::files;
use crate::support::hash::Hash;

/// What a job's scans found.
pub struct Scanned {
    /// So far it has the inputs and the preprocessor's warnings.
    pub record: Record,
    /// Whether every change that matters would show in the record, so that it may be stored.
    pub is_complete: bool,
    /// Whether `sources` stands for all that the steps will read, so that they may be cached.
    pub is_tracked: bool,
    pub witness: Witness,
    pub sources: SourceKeys,
    pub headers: Vec<Header>,
}

/// What one run of a preprocessor gave.
struct Preprocessed {
    text: Vec<u8>,
    read: Vec<String>,
    search_path: Option<SearchPath>,
    warnings: String,
}

/// What all of a job's scans gave.
#[derive(Default)]
struct Findings {
    observed: Observed,
    warnings: String,
    summaries: Vec<Summary>,
    /// Hashes of the preprocessed texts that the lists of files cannot stand for.
    texts: Vec<Hash>,
    types: Option<Hash>,
}

impl Run<'_> {
    /// Scans until no input is so new that it may have been written while the preprocessor read it.
    pub fn scan(&mut self, prelude: Option<&BuiltPrelude>) -> Result<Scanned, Fault> {
        const LONGEST_WAIT: Duration = Duration::from_secs(2);
        let mut suspect = PathBuf::new();
        for attempt in 0..ATTEMPTS {
            let start = support::now();
            let findings = self.scan_once(prelude)?;
            if let Some(file) = &findings.observed.unreadable {
                if suspect == Path::new(file) {
                    let message = format!(
                        "the compiler lists {file} among its inputs, but it cannot be read"
                    );
                    return Err(Error::input(message).into());
                }
                suspect = file.into();
                continue;
            }
            let witness = self.witness(&findings.observed);
            let Some((disturbance, settles_at)) = witness.too_new(start, &self.lookup.sightings)
            else {
                return self.conclude(findings, witness);
            };
            match disturbance {
                Disturbance::File(path) => suspect = path,
                // A folder may never rest, and must not stop the build.
                Disturbance::Folder if attempt > 1 => {
                    return Ok(Scanned {
                        is_tracked: false,
                        ..self.conclude(findings, witness)?
                    });
                }
                Disturbance::Folder => {}
            }
            thread::sleep(settles_at.saturating_sub(support::now()).min(LONGEST_WAIT));
        }
        Err(keeps_changing(&suspect))
    }

    fn witness(&self, observed: &Observed) -> Witness {
        let package = self.engine.root;
        let resolve = |input| self.recipe.roots.resolve(input, package);
        let named_files = self
            .recipe
            .named_files
            .iter()
            .map(|name| package.join(name));
        Witness::new(
            observed.own.keys().filter_map(resolve).chain(named_files),
            observed.shared.keys().filter_map(resolve),
            &self.lookup.shared_stamps,
        )
    }

    fn scan_once(&mut self, prelude: Option<&BuiltPrelude>) -> Result<Findings, Fault> {
        let roots = &self.recipe.roots;
        let mut findings = Findings::default();
        for scan in &self.recipe.scans {
            let quick = prelude
                .and_then(|prelude| self.preprocess_after(prelude, scan, &mut findings.observed));
            let output = match quick {
                Some(output) => output,
                None => self.preprocess(scan, &[])?,
            };
            let listing = Listing {
                read: &output.read,
                search_path: output.search_path.as_ref(),
                forced_includes: &scan.forced_includes,
            };
            self.lookup
                .observer
                .observe(&listing, roots, &mut findings.observed);
            findings.warnings += &output.warnings;
            let summary = match scan.summarise {
                Some(summarise) if !output.text.is_empty() => {
                    summarise(&output.text, roots, self.engine.root)
                }
                _ => Summary::default(),
            };
            // The files do not show what a `__has_include` of a computed name has found.
            if summary.digest.is_none() && findings.observed.has_blind_spot {
                findings
                    .texts
                    .push(digest::of(&output.text, roots, &[]).hash);
            }
            findings.summaries.push(summary);
            findings.types = self
                .recipe
                .digest_types
                .map(|digest| digest(&output.text, roots));
        }
        Ok(findings)
    }

    fn conclude(&self, findings: Findings, witness: Witness) -> Result<Scanned, Fault> {
        let Findings {
            observed,
            warnings,
            summaries,
            texts,
            types,
        } = findings;
        let is_complete = !observed.has_blind_spot;
        let mut record = Record {
            searched: observed.searched_if_blind(),
            own: observed.own,
            log: warnings,
            ..Record::default()
        };
        if !observed.shared.is_empty() {
            record.shared = Some(self.engine.cache.store.put_shared(&observed.shared)?);
        }
        let digests: Option<Vec<Hash>> = summaries.iter().map(|summary| summary.digest).collect();
        let key = JobKey::new(self.recipe, &JobFiles::new(), self.engine);
        let files = Hash::of(&(&record.own, record.shared, texts, &digests, key));
        let whole = match digests {
            Some(digests) if !observed.has_assembly_files => SourceKey::Digest(Hash::of(&digests)),
            _ => SourceKey::Files(files),
        };
        let headers = summaries
            .into_iter()
            .flat_map(|summary| summary.headers)
            .collect();
        let types = types.map(|digest| Hash::of(&(digest, record.shared)));
        Ok(Scanned {
            record,
            is_complete,
            is_tracked: !observed.is_untracked && !self.recipe.is_untracked,
            witness,
            sources: SourceKeys {
                whole,
                files,
                types,
            },
            headers,
        })
    }

    fn preprocess(&mut self, scan: &Scan, extra_args: &[&str]) -> Result<Preprocessed, Fault> {
        let depfile_path = self.folder.join(DEPFILE);
        files::remove(&depfile_path).ok();
        let output = self
            .command(&scan.command, None, extra_args)
            .map_err(|fault| {
                let (_, log) = depfile::split_search_path(&fault.log);
                Fault { log, ..fault }
            })?;
        let (search_path, warnings) = depfile::split_search_path(&output);
        let depfile = fs_err::read(&depfile_path).unwrap_or_default();
        let mut read = depfile::parse(&String::from_utf8_lossy(&depfile)).unwrap_or_default();
        if read.is_empty() {
            return Err(wrote_nothing(
                &scan.command,
                "list of the files that it read",
            ));
        }
        // The recipe's own files are in its key already.
        read.retain(|file| !Path::new(file).starts_with(&*self.folder));
        let text = fs_err::read(self.folder.join(&scan.output)).unwrap_or_default();
        Ok(Preprocessed {
            text,
            read,
            search_path,
            warnings,
        })
    }

    /// Preprocesses from where a prelude left off. It gives up at any message, since that could
    /// point into the prelude's files and not at the headers behind them.
    fn preprocess_after(
        &mut self,
        built: &BuiltPrelude,
        scan: &Scan,
        observed: &mut Observed,
    ) -> Option<Preprocessed> {
        let mut output = self
            .preprocess(scan, &[built.prelude.flag, built.macros.to_str()?])
            .ok()?;
        if !self.lookup.still_holds(&built.record, &self.recipe.roots)
            || !output.warnings.is_empty()
        {
            return None;
        }
        output.text = (built.prelude.splice)(&fs_err::read(&built.text).ok()?, &output.text)?;
        output.read.retain(|file| Path::new(file) != built.macros);
        let shared = self.lookup.shared_list(built.record.shared?).ok()?;
        observed.shared.extend(shared.iter().cloned());
        observed.own.extend(built.record.own.clone());
        Some(output)
    }
}
