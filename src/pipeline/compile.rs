//! Runs the jobs of resolved packages in one pool, and hands each package's results to its goal.

use super::handover::Compressor;
use super::jobs::PackageJobs;
use super::resolve::{Resolved, resolve};
use super::{Dependencies, Goal, Options, PlannedPackage, Session, diagnostics};
use crate::engine::{self, Results};
use crate::exec::{Memory, Scheduler};
use crate::fetch;
use crate::image::gpub::Level;
use crate::job::Artifact;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

/// A package whose jobs have all succeeded.
pub struct Finished<'a> {
    pub resolved: &'a Resolved<'a>,
    pub session: &'a Session<'a>,
    /// Which of the jobs' files is what.
    pub jobs: PackageJobs<'a>,
    pub results: Results,
    pub scheduler: &'a Scheduler,
    pub compression: Level,
    pub compressor: Option<&'a Compressor>,
}

/// `finish` makes the goal's result. It runs while the cache is open, so it can read the jobs' files.
pub fn one<T>(
    resolved: &Resolved<'_>,
    options: &Options,
    reporter: &mut dyn Reporter,
    finish: impl Fn(Finished<'_>, &mut dyn Reporter) -> Result<T>,
) -> Result<T> {
    run(&[Ok(resolved)], options, reporter, finish)?.remove(0)
}

/// Resolves and compiles several packages, and returns a result for each. Unless the options say to
/// keep going, the first failure is returned as the failure of all.
pub fn all<T>(
    packages: &[&PlannedPackage<'_>],
    goal: Goal,
    options: &Options,
    reporter: &mut dyn Reporter,
    finish: impl Fn(Finished<'_>, &mut dyn Reporter) -> Result<T>,
) -> Result<Vec<Result<T>>> {
    let mut resolved = Vec::new();
    for package in packages {
        resolved.push(stop_unless_keep_going(
            resolve(package, goal, reporter),
            options,
        )?);
    }
    let resolved = resolved.iter().map(|it| it.as_ref().map_err(Error::clone));
    run(&Vec::from_iter(resolved), options, reporter, finish)
}

fn run<T>(
    packages: &[Result<&Resolved<'_>>],
    options: &Options,
    reporter: &mut dyn Reporter,
    finish: impl Fn(Finished<'_>, &mut dyn Reporter) -> Result<T>,
) -> Result<Vec<Result<T>>> {
    let mut opened = Vec::new();
    for package in packages {
        opened.push(match package {
            Ok(resolved) => {
                let mut session = Session::for_package(&resolved.package, options)?;
                session.is_release = resolved.goal.is_release();
                Ok((*resolved, session))
            }
            Err(error) => Err(error.clone()),
        });
    }
    let results = run_in_sessions(&opened, options, reporter, finish);
    // The cache is trimmed only when no build is using it, so all sessions let go of it first.
    let caches = opened.iter().flatten().map(|(_, session)| &session.cache);
    caches.clone().for_each(|cache| cache.store.release());
    caches.for_each(|cache| cache.close(reporter));
    results
}

fn run_in_sessions<T>(
    packages: &[Result<(&Resolved<'_>, Session<'_>)>],
    options: &Options,
    reporter: &mut dyn Reporter,
    finish: impl Fn(Finished<'_>, &mut dyn Reporter) -> Result<T>,
) -> Result<Vec<Result<T>>> {
    let mut gathered = Vec::new();
    let mut batches = Vec::new();
    for package in packages {
        let package = package.as_ref().map_err(Error::clone);
        let jobs = package.and_then(|(resolved, session)| {
            let (jobs, batch) = PackageJobs::gather(resolved, session, reporter)?;
            batches.push(batch);
            Ok((*resolved, session, jobs))
        });
        gathered.push(stop_unless_keep_going(jobs, options)?);
    }
    let Some((resolved, ..)) = gathered.iter().flatten().next() else {
        return Ok(gathered
            .into_iter()
            .filter_map(Result::err)
            .map(Err)
            .collect());
    };
    let scheduler = Scheduler {
        jobs: options.jobs,
        jobserver: options.jobserver.clone(),
        memory: Memory::new(resolved.package.config.env),
        keep_going: options.keep_going,
    };
    let all_results = engine::run(batches, &scheduler, reporter)?;

    let has_faults = |results: &Results| results.faults().next().is_some();
    let is_cut_short = !options.keep_going && all_results.iter().any(has_faults);
    let mut all_results = all_results.into_iter();
    let mut outputs = Vec::new();
    for package in gathered {
        let output = match package {
            Ok((resolved, session, jobs)) => {
                let results = all_results.next().unwrap_or_default();
                // Its jobs were cancelled for another package's failure, which is the one to report.
                if is_cut_short && !has_faults(&results) {
                    continue;
                }
                let finished = Finished {
                    resolved,
                    session,
                    jobs,
                    results,
                    scheduler: &scheduler,
                    compression: compression(resolved.goal, options),
                    compressor: options.compressor.as_ref(),
                };
                (finished.check(reporter)).and_then(|()| finish(finished, reporter))
            }
            Err(error) => Err(error),
        };
        outputs.push(stop_unless_keep_going(output, options)?);
    }
    Ok(outputs)
}

/// A package's failure ends the whole run, unless the options say to keep going.
fn stop_unless_keep_going<T>(result: Result<T>, options: &Options) -> Result<Result<T>> {
    match result {
        Err(error) if !options.keep_going => Err(error),
        result => Ok(result),
    }
}

fn compression(goal: Goal, options: &Options) -> Level {
    if goal.is_release() {
        Level::Best
    } else {
        options.compression
    }
}

impl Finished<'_> {
    pub fn read(&self, file: &Artifact) -> Result<Vec<u8>> {
        (self.session.cache.store).known_blob(self.results.hash(file)?)
    }

    pub fn into_dependencies(self) -> Dependencies {
        Dependencies::of_jobs(
            self.resolved,
            self.session,
            &self.jobs.toolchains,
            self.results,
        )
    }

    /// Shows the compilers' messages, and fails if any job has.
    fn check(&self, reporter: &mut dyn Reporter) -> Result<()> {
        diagnostics::report(self, reporter)?;
        // A compiler would embed a Git LFS pointer as if it were the file.
        let PlannedPackage { manifest, plan, .. } = &self.resolved.package;
        let files_read = || Ok(self.results.input_files()?.into_keys().collect());
        for source in &manifest.fetches {
            if let Some(folder) = plan.variables.fetched(&source.name) {
                fetch::refuse_lfs_pointers(source, folder, files_read)?;
            }
        }
        Ok(())
    }
}
