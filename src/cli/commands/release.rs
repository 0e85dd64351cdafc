//! What `dist` and `prebuild` both demand of a release.

use crate::cli::Stop;
use crate::cli::cargo::Package;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::{Project, nothing_to_build};
use crate::image::gpub::{BundleFile, sizes};
use crate::image::inspect::GpuCode;
use crate::manifest::{Fetch, Manifest};
use crate::plan::coverage::Coverage;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// Plans a release. It must be the same on every machine, and must meet `require`.
pub fn plan<'a>(
    invocation: &'a Invocation<'a>,
    package: &'a Package,
    terminal: &mut Terminal,
) -> Result<Project<'a>, Stop> {
    if invocation.is_stub() {
        return Err(cannot_be_a_stub().into());
    }
    let project = Project::load_to_release(invocation, package, terminal)?;
    if project.planned.list.used_detection {
        return Err(detected_list().into());
    }
    if !project.plan().has_work() {
        project.planned.announce(terminal);
        return Err(nothing_to_build().into());
    }
    check_sources_are_pinned(&project)?;
    let inherited = &project.manifest().inherited;
    if package.is_publishable && !inherited.is_empty() {
        let keys = text::list(inherited.iter().map(|key| format!("`{}`", key.name())));
        terminal.warn(format!(
            "`{}` takes {keys} from the workspace, which a published crate does not have",
            package.name
        ));
    }
    project.warn_of_unchecked_gpus(terminal);
    Coverage::of_plan(project.plan(), &GpuCode::default()).check(&project.required_gpus())?;
    Ok(project)
}

fn check_sources_are_pinned(project: &Project<'_>) -> Result<()> {
    let variables = &project.plan().variables;
    for Fetch { name, location, .. } in &project.manifest().fetches {
        let value = variables.set().find(|(used, _)| used == name);
        if let Some((_, own)) = value.filter(|_| variables.fetched(name).is_none()) {
            let message = format!("a release must be built from the pinned {name}");
            return Err(Error::input(message)
                .at(location)
                .note(format!("the variable {name} replaces it with {own}"))
                .help(format!("unset {name}, or change the pin")));
        }
    }
    Ok(())
}

pub fn cannot_be_a_stub() -> Error {
    Error::input("a release cannot be a stub").help("unset GPU_BUILD_STUB and DOCS_RS")
}

fn detected_list() -> Error {
    Error::input("a release cannot be built from a detected list")
        .help("name its targets, in `archs` or with `--arch`")
}

/// Compares a bundle's size with the manifest's `max-size`.
pub fn check_size(bundle: &BundleFile, manifest: &Manifest) -> Result<()> {
    let size = bundle.bytes.len() as u64;
    let Some(limit) = manifest.max_size.filter(|limit| size > *limit) else {
        return Ok(());
    };
    let message = format!(
        "the bundle of `{}` is {}, and `max-size` is {}",
        bundle.index.package,
        text::bytes(size),
        text::bytes(limit)
    );
    Err(Error::check(message).note(sizes::table(&bundle.index)).help(
        "drop the targets that a generic target or PTX covers, or build large modules for fewer \
         targets with a rule's `only`, or raise `max-size`",
    ))
}
