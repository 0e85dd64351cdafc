//! `--kernels-only` and `--shard`: the kernels, built without cargo.

use crate::cache::CacheLocation;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::{Project, nothing_to_build};
use crate::cli::{Stop, exit_status};
use crate::pipeline::{self, PlannedPackage, Shard};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::os;

#[derive(Clone, Copy)]
pub enum Goal {
    Build,
    Check,
    Shard(Shard),
}

pub fn run(invocation: &Invocation<'_>, goal: Goal, terminal: &mut Terminal) -> Result<(), Stop> {
    let mut projects = plan_all(invocation, terminal)?;
    let mut options = invocation.build_options()?;
    match goal {
        Goal::Build => {}
        Goal::Check => {
            options.only_check = true;
            options.keep_going = true;
        }
        Goal::Shard(_) if matches!(CacheLocation::of(invocation.env()), CacheLocation::Off) => {
            return Err(Error::input(
                "a shard's only result is in the cache, and GPU_BUILD_CACHE is off",
            )
            .into());
        }
        Goal::Shard(shard) => {
            options.shard = Some(shard);
            options.is_release = true;
        }
    }
    let mut packages: Vec<&mut PlannedPackage<'_>> = projects
        .iter_mut()
        .map(|project| &mut project.planned)
        .collect();
    let all_outputs = pipeline::run_all(&mut packages, &options, terminal);
    terminal.clear_progress();

    let mut first_failure = None;
    for (project, outputs) in projects.iter().zip(all_outputs?) {
        let result = match goal {
            Goal::Build => outputs.and_then(|outputs| project.write_results(outputs, terminal)),
            Goal::Check | Goal::Shard(_) => outputs.map(drop),
        };
        if let Err(error) = result {
            if !options.keep_going || os::interrupted() {
                return Err(error.into());
            }
            terminal.error(&error);
            first_failure.get_or_insert(error.kind());
        }
    }
    if let Goal::Shard(Shard { index, count }) = goal {
        terminal.status("Finished", format!("shard {index} of {count}"));
    }
    match first_failure {
        Some(kind) => Err(Stop::Status(exit_status(kind))),
        None if !projects.iter().any(|project| project.planned.has_work()) => {
            Err(nothing_to_build().into())
        }
        None => Ok(()),
    }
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
    if !projects.iter().any(|project| project.planned.has_work()) {
        for project in &projects {
            project.planned.announce(terminal);
        }
        return Err(nothing_to_build().into());
    }
    Ok(projects)
}
