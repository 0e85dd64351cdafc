//! `coverage`: which GPUs get what, and whether that meets `require` and `max-size`.

mod against;
mod files;
mod overlaps;
mod table;

use std::path::{Path, PathBuf};

use gpu_bundle::internal::Index;
use gpu_bundle::{Backend, Gpu};

use self::files::Binary;
use super::{release, targets};
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::{Project, nothing_to_build};
use crate::image::gpub::BundleFile;
use crate::image::inspect::{self, Contents, Depth};
use crate::plan::coverage::Coverage;
use crate::support::error::{Error, Result};
use crate::support::files::newest_first;
use crate::targets::parse_gpus;

/// The GPUs that a report is about.
enum Question {
    /// Just these, which `--gpu` names and requires.
    Only(Vec<Gpu>),
    /// All that are of note, of which these are required.
    All { required: Vec<Gpu> },
}

pub fn run(
    invocation: &Invocation<'_>,
    inputs: &[PathBuf],
    gpu_lists: &[String],
    against: Option<&Path>,
    terminal: &mut Terminal,
) -> Result<()> {
    let question = Question::parse(gpu_lists)?;
    let old = against
        .map(|path| files::read(path, terminal))
        .transpose()?;
    // Everything is shown before the first failure is returned.
    let mut outcome = Ok(());
    let mut shown: Vec<Binary> = Vec::new();
    if !inputs.is_empty() {
        for input in inputs {
            let binaries = files::read(input, terminal)?;
            outcome = outcome.and(files::report(
                input,
                &binaries,
                inputs.len() > 1,
                &question,
                terminal,
            ));
            shown.extend(binaries);
        }
    } else if invocation.kernel_packages()?.is_empty() {
        let targets = targets::without_package(invocation, terminal)?;
        let coverage = Coverage::of_list(targets.into_iter().collect());
        outcome = report(&coverage, &question, None, None, terminal);
        shown.push(Binary::unnamed(coverage));
    } else {
        for package in invocation.packages_to_plan()? {
            let project = Project::load_to_show(invocation, package, terminal)?;
            let (coverage, result) = of_project(&project, &question, terminal);
            outcome = outcome.and(result);
            shown.push(Binary::unnamed(coverage));
        }
        if shown.iter().all(|each| each.coverage.listed().is_empty()) {
            outcome = outcome.and(Err(nothing_to_build()));
        }
    }
    match old {
        Some(old) => against::check(&old, &shown, &question, terminal).and(outcome),
        None => outcome,
    }
}

fn of_project(
    project: &Project<'_>,
    question: &Question,
    terminal: &mut Terminal,
) -> (Coverage, Result<()>) {
    let release = built_bundle(project, "release");
    let debug = built_bundle(project, "debug");
    let profile = if release.is_some() {
        "release"
    } else {
        "debug"
    };
    let bundle = release.as_ref().or(debug.as_ref());
    let index = bundle.map(|bundle| &bundle.index);
    let built = bundle.and_then(|bundle| built_contents(project, profile, bundle));
    if built.is_none() && project.plan().backends_in_use().contains(&Backend::Cuda) {
        terminal
            .note("until this list has been built, `needs` leaves the toolkit's own demands out");
    }
    let coverage = Coverage::of_plan(project.plan(), &built.unwrap_or_default());
    if let Question::Only(_) = question {
        let outcome = report(&coverage, question, index, None, terminal);
        return (coverage, outcome);
    }
    project.warn_of_unchecked_gpus(terminal);
    let question = Question::All {
        required: project.required_gpus(),
    };
    let mut outcome = report(&coverage, &question, index, None, terminal);
    if let Some(bundle) = &release {
        outcome = outcome.and(release::check_size(bundle, project.manifest()));
    } else if project.manifest().max_size.is_some() {
        terminal.note("`max-size` is checked once this list has been built with --release");
    }
    (coverage, outcome)
}

/// The images of a bundle, and of the archives that lie beside it.
fn built_contents(project: &Project<'_>, profile: &str, bundle: &BundleFile) -> Option<Contents> {
    let folder = project
        .results_folder(profile)
        .ok()?
        .bundle_path()
        .with_file_name("");
    let paths = ["*.a", "*.lib"]
        .into_iter()
        .flat_map(|pattern| newest_first(&folder, pattern));
    let archives: Vec<Vec<u8>> = paths.filter_map(|path| fs_err::read(path).ok()).collect();
    let all = archives.iter().chain([&bundle.bytes]);
    inspect::read_all(all.map(|bytes| ("", bytes.as_slice())), Depth::Images).ok()
}

/// The bundle of the last build in a profile, if that was for the plan's list.
fn built_bundle(project: &Project<'_>, profile: &str) -> Option<BundleFile> {
    let bundle = BundleFile::read(&project.results_folder(profile).ok()?.bundle_path()).ok()?;
    (bundle.index.targets == project.plan().targets && !bundle.index.stub).then_some(bundle)
}

fn report(
    coverage: &Coverage,
    question: &Question,
    built: Option<&Index>,
    file: Option<&str>,
    terminal: &mut Terminal,
) -> Result<()> {
    let shown = question.gpus(coverage);
    let required = question.required();
    table::show(coverage, &shown, required, file, terminal);
    overlaps::show(&coverage.listed(), built, terminal);
    coverage.check(required)
}

impl Question {
    fn gpus(&self, coverage: &Coverage) -> Vec<Gpu> {
        match self {
            Self::Only(gpus) => coverage.variants(gpus),
            Self::All { required } => coverage.notable_gpus(required),
        }
    }

    fn required(&self) -> &[Gpu] {
        match self {
            Self::Only(required) | Self::All { required } => required,
        }
    }

    fn parse(gpu_lists: &[String]) -> Result<Self> {
        if gpu_lists.is_empty() {
            return Ok(Self::All {
                required: Vec::new(),
            });
        }
        let gpus = parse_gpus(&gpu_lists.join(","))?;
        if gpus.is_empty() {
            return Err(Error::input("the list in --gpu is empty"));
        }
        Ok(Self::Only(gpus))
    }
}
