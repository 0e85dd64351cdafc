//! Pins a release of each compiler that a workspace needs, so that a runner builds as the user does.

use std::collections::BTreeSet;

use gpu_bundle::{Backend, Target};
use toml_edit::InlineTable;

use super::super::edit::Edit;
use super::super::manifest::insert;
use crate::cli::commands::dist::targets_of_programs;
use crate::cli::commands::toolchain::last_release_for;
use crate::cli::project::Project;
use crate::manifest::{Release, TABLE_NAME, ToolchainPins};
use crate::pipeline::Session;
use crate::support::error::Result;
use crate::support::event::Silent;

const NEWEST_CUDA: u32 = 13;
const NEWEST_ROCM: u32 = 10;

/// Gives each package the pins that it lacks, and returns all pins.
pub fn add(
    projects: &[Project<'_>],
    manifests: &mut [Edit],
) -> Result<BTreeSet<(Backend, Release)>> {
    let mut all = BTreeSet::new();
    for manifest in manifests {
        let is_its = |project: &&Project<'_>| project.package.manifest_path == manifest.path;
        let Some(project) = projects.iter().find(is_its) else {
            continue;
        };
        let mut targets = BTreeSet::from_iter(project.plan().all_targets());
        for set in &project.manifest().programs {
            targets.extend(targets_of_programs(set, project.manifest())?);
        }
        let mut document = manifest.toml()?;
        for backend in BTreeSet::from_iter(targets.iter().map(|target| target.backend())) {
            if let Some(pin) = project.manifest().toolchains.get(&backend) {
                all.insert((backend, pin.release));
                continue;
            }
            let release = choose(backend, &targets, project, projects)?;
            let tables = ["package", "metadata", TABLE_NAME, "toolchain"];
            insert(&mut document, &tables[..3], tables[3], InlineTable::new())?;
            insert(&mut document, &tables, backend.name(), release.to_string())?;
            all.insert((backend, release));
        }
        manifest.set_toml(&document)?;
    }
    Ok(all)
}

/// Another member's pin, or else the release that builds this package here, or else the newest that
/// can build it.
fn choose(
    backend: Backend,
    targets: &BTreeSet<Target>,
    project: &Project<'_>,
    members: &[Project<'_>],
) -> Result<Release> {
    let last = last_release_for(backend, targets);
    let pins = members.iter().map(|member| &member.manifest().toolchains);
    let mut releases = pins.filter_map(|pins| Some(pins.get(&backend)?.release));
    if let Some(release) = releases.find(|release| last.is_none_or(|last| *release <= last)) {
        return Ok(release);
    }
    let session = Session::for_probes(&project.invocation.machine, &ToolchainPins::new())?;
    let in_use = session.toolchains.select(backend, None, &mut Silent).ok();
    let in_use = in_use.filter(|selected| {
        let mut own = targets.iter().filter(|it| it.backend() == backend);
        own.all(|target| selected.toolchain.check_target(*target).is_ok())
    });
    let newest = Release {
        major: match backend {
            Backend::Cuda => NEWEST_CUDA,
            _ => NEWEST_ROCM,
        },
        minor: None,
    };
    let in_use = in_use.map(|selected| selected.release().into());
    Ok(in_use.or(last).unwrap_or(newest))
}
