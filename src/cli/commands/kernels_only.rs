//! `--kernels-only` and `--shard`: the kernels, built or checked without cargo.

use crate::cache::CacheLocation;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::{Project, nothing_to_build};
use crate::cli::{Stop, exit_status};
use crate::pipeline::{Built, PlannedPackage, Shard, goals};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::os;

pub fn build(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<(), Stop> {
    let projects = plan_all(invocation, terminal)?;
    let options = invocation.build_options()?;
    let results = if invocation.is_stub() {
        Ok(projects.iter().map(|it| it.build(terminal)).collect())
    } else {
        goals::build(&packages(&projects), &options, terminal)
    };
    terminal.clear_progress();
    let results: Vec<Result<Built>> = results?;
    // The last build's files stay if every optional backend has turned out to have no compiler.
    if (results.iter()).all(|built| built.as_ref().is_ok_and(|built| !built.plan.has_work())) {
        return Err(nothing_to_build().into());
    }
    let mut outcomes = Vec::new();
    for (project, built) in projects.iter().zip(results) {
        outcomes.push(built.and_then(|built| {
            let has_work = built.plan.has_work();
            project.write_results(built, terminal).map(|()| has_work)
        }));
    }
    conclude(outcomes, terminal)
}

pub fn check(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<(), Stop> {
    let projects = plan_all(invocation, terminal)?;
    if invocation.is_stub() {
        let stubs = projects.iter().map(|it| it.build(terminal).map(|_| true));
        return conclude(stubs.collect(), terminal);
    }
    let results = goals::check(&packages(&projects), &invocation.build_options()?, terminal);
    terminal.clear_progress();
    let outcomes = results?.into_iter().map(|it| Ok(it?.plan.has_work()));
    conclude(outcomes.collect(), terminal)
}

pub fn shard(
    invocation: &Invocation<'_>,
    shard: Shard,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    if invocation.is_stub() {
        return Err(super::release::cannot_be_a_stub().into());
    }
    let projects = plan_all(invocation, terminal)?;
    if matches!(CacheLocation::of(invocation.env()), CacheLocation::Off) {
        let message = "a shard's only result is in the cache, and GPU_BUILD_CACHE is off";
        return Err(Error::input(message).into());
    }
    let options = invocation.build_options()?;
    let results = goals::shard(&packages(&projects), shard, &options, terminal);
    terminal.clear_progress();
    let outcomes = results?.into_iter().map(|result| result.map(|()| true));
    conclude(outcomes.collect(), terminal)?;
    terminal.status(
        "Finished",
        format!("shard {} of {}", shard.index, shard.count),
    );
    Ok(())
}

/// Every package is planned before any is built, so that a mistake shows at once.
fn plan_all<'a>(
    invocation: &'a Invocation<'a>,
    terminal: &mut Terminal,
) -> Result<Vec<Project<'a>>, Stop> {
    let mut projects = Vec::new();
    for package in invocation.packages_to_plan()? {
        projects.push(Project::load_to_build(invocation, package, terminal)?);
    }
    if !projects.iter().any(|project| project.plan().has_work()) {
        for project in &projects {
            project.planned.announce(terminal);
        }
        return Err(nothing_to_build().into());
    }
    Ok(projects)
}

fn packages<'p, 'a>(projects: &'p [Project<'a>]) -> Vec<&'p PlannedPackage<'a>> {
    projects.iter().map(|project| &project.planned).collect()
}

/// Shows each package's error, and picks the exit status. A package that succeeded says whether its
/// final plan had anything to compile.
fn conclude(outcomes: Vec<Result<bool>>, terminal: &mut Terminal) -> Result<(), Stop> {
    let mut first_failure = None;
    let mut has_any_work = false;
    for outcome in outcomes {
        match outcome {
            Ok(has_work) => has_any_work |= has_work,
            Err(error) if os::interrupted() => return Err(error.into()),
            Err(error) => {
                terminal.error(&error);
                first_failure.get_or_insert(error.kind());
            }
        }
    }
    match first_failure {
        Some(kind) => Err(Stop::Status(exit_status(kind))),
        None if has_any_work => Ok(()),
        None => Err(nothing_to_build().into()),
    }
}
