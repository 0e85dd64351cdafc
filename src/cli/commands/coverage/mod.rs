//! `coverage`: which GPUs get what, and whether that meets `require` and `max-size`.

mod against;
mod collection;
mod files;
mod overlaps;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_bundle::internal::Index;
use gpu_bundle::{Backend, Gpu, Target};

use self::collection::Collection;
use super::{release, targets};
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::output::json::Message;
use crate::cli::project::{Project, nothing_to_build};
use crate::image::gpub::BundleFile;
use crate::image::inspect::{self, Depth, GpuCode};
use crate::plan::coverage::{Coverage, notable_gpus, variants};
use crate::support::error::{Error, Result};
use crate::support::files::newest_first;
use crate::support::text;
use crate::targets::parse_gpus;

/// The GPUs that a report is about, and what they must get.
pub struct Query {
    required: Vec<Gpu>,
    /// Whether to report only the required GPUs, as with `--gpu`. Otherwise the report has every
    /// GPU that is relevant to the targets.
    is_only_about_required: bool,
    allows_partial: bool,
}

pub fn run(
    invocation: &Invocation<'_>,
    inputs: &[PathBuf],
    query: &Query,
    against: Option<&Path>,
    terminal: &mut Terminal,
) -> Result<()> {
    let old = against
        .map(|path| Collection::read(path, terminal))
        .transpose()?;
    // Everything is shown before the first failure is returned.
    let mut outcome = Ok(());
    let mut shown = Collection::default();
    if !inputs.is_empty() {
        for input in inputs {
            let collection = Collection::read(input, terminal)?;
            // A pull request's summary is about what has changed, and a folder's tables are long.
            if old.is_none() || !terminal.is_markdown {
                files::show(input, &collection, inputs.len() > 1, query, terminal);
            }
            outcome = outcome.and(files::check(input, &collection, query));
            shown.add(collection);
        }
    } else if invocation.kernel_packages()?.is_empty() {
        let targets = targets::without_package(invocation, terminal)?;
        let coverage = Coverage::of_list(targets.into_iter().collect());
        show(&coverage, query, None, None, terminal);
        outcome = coverage.check(&query.required);
        shown = Collection::of(coverage);
    } else {
        for package in invocation.packages_to_plan()? {
            let project = Project::load_to_show(invocation, package, terminal)?;
            let (coverage, result) = of_project(&project, query, terminal);
            outcome = outcome.and(result);
            shown.add(Collection::of(coverage));
        }
        if shown.targets().is_empty() {
            outcome = outcome.and(Err(nothing_to_build()));
        }
    }
    match old {
        Some(old) => against::check(&old, &shown, query, terminal).and(outcome),
        None => outcome,
    }
}

fn of_project(
    project: &Project<'_>,
    query: &Query,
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
        terminal.note(
            "until this list has been built, the column `needs` may be too low, since it also \
                 depends on the toolkit's version",
        );
    }
    let mut sources = project.plan().libraries.iter().flat_map(|it| &it.sources);
    if built.is_none() && sources.any(|source| !source.excused_targets.is_empty()) {
        terminal.note(
            "a rule's `host` key may hide kernels from some targets; build this list first to see \
             which",
        );
    }
    let coverage = Coverage::of_plan(project.plan(), &built.unwrap_or_default());
    if query.is_only_about_required {
        let outcome = report_package(project, &coverage, query, index, terminal);
        return (coverage, outcome);
    }
    project.warn_of_unchecked_gpus(terminal);
    let query = Query {
        required: project.required_gpus(),
        ..*query
    };
    let mut outcome = report_package(project, &coverage, &query, index, terminal);
    if let Some(bundle) = &release {
        outcome = outcome.and(release::check_size(bundle, project.manifest()));
    } else if project.manifest().max_size.is_some() {
        terminal.note("`max-size` is checked once this list has been built with --release");
    }
    (coverage, outcome)
}

/// The images of a bundle, and of the archives that lie beside it.
fn built_contents(project: &Project<'_>, profile: &str, bundle: &BundleFile) -> Option<GpuCode> {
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
    let is_whole = !bundle.index.stub && !bundle.is_tuned();
    (bundle.index.targets == project.plan().targets && is_whole).then_some(bundle)
}

fn report_package(
    project: &Project<'_>,
    coverage: &Coverage,
    query: &Query,
    built: Option<&Index>,
    terminal: &mut Terminal,
) -> Result<()> {
    show(coverage, query, built, None, terminal);
    for gpu in query.gpus(&coverage.targets()) {
        terminal.json(Message::Verdict {
            input: &project.package.name,
            gpu,
            verdict: coverage.grade(gpu),
            missing: text::strings(coverage.missing(gpu)),
        });
    }
    coverage.check(&query.required)
}

fn show(
    coverage: &Coverage,
    query: &Query,
    built: Option<&Index>,
    file: Option<&str>,
    terminal: &mut Terminal,
) {
    let targets = coverage.targets();
    let required = variants(&query.required, &targets);
    table::show(coverage, &query.gpus(&targets), &required, file, terminal);
    overlaps::show(coverage.listed(), built, terminal);
}

impl Query {
    pub fn parse(gpu_lists: &[String], allows_partial: bool) -> Result<Self> {
        let mut required = Vec::new();
        if !gpu_lists.is_empty() {
            required = parse_gpus(&gpu_lists.join(","))?;
            if required.is_empty() {
                return Err(Error::input("the list in --gpu is empty"));
            }
        }
        Ok(Self {
            is_only_about_required: !required.is_empty(),
            required,
            allows_partial,
        })
    }

    /// The GPUs to report on, for code that has these targets.
    fn gpus(&self, targets: &BTreeSet<Target>) -> Vec<Gpu> {
        if self.is_only_about_required {
            variants(&self.required, targets)
        } else {
            notable_gpus(&self.required, targets)
        }
    }
}
