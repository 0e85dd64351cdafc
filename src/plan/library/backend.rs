//! Adds a library to the plan, for the one backend that a build can link.

use std::collections::BTreeSet;

use gpu_bundle::Backend;

use super::planner::Planner;
use super::{Language, LibraryPlan, LibrarySource, plain};
use crate::manifest::Library;
use crate::plan::rules::Rules;
use crate::plan::sources::LibraryFiles;
use crate::plan::{Gap, Plan, Settings};
use crate::support::error::{Error, Result};
use crate::support::text;

pub fn add<'a>(
    library: &'a Library,
    files: &LibraryFiles,
    rules: &mut Rules<'a>,
    plan: &mut Plan,
) -> Result<()> {
    if library.is_plain() {
        plan.libraries.extend(plain::plan(library, files, rules)?);
        return Ok(());
    }
    let mut candidates = Vec::new();
    for targets in plan.targets.chunk_by(|a, b| a.backend() == b.backend()) {
        let backend = targets[0].backend();
        if library.allows(backend) {
            let mut planner = Planner {
                library,
                backend,
                targets,
                rules,
            };
            candidates.extend(planner.plan(files)?.map(|plan| (backend, plan)));
        }
    }
    if rules.config.has_every_backend && candidates.len() > 1 {
        // A backend for which only plain sources remain is never chosen over another.
        if candidates.iter().any(has_device_code) {
            candidates.retain(has_device_code);
        }
        (plan.libraries).extend(candidates.into_iter().map(|(_, it)| it));
        return Ok(());
    }
    let Some((backend, mut chosen)) = choose(candidates, library, rules, plan)? else {
        explain_absence(library, rules, plan);
        return Ok(());
    };
    if backend != Backend::Hip {
        leave_out_hip_sources(&mut chosen, library, files, rules, plan)?;
    }
    for &target in plan
        .targets
        .iter()
        .filter(|target| target.backend() != backend)
    {
        for source in &mut chosen.sources {
            let reason = format!("the library is built for {backend}");
            source.row.gaps.push(Gap { target, reason });
        }
    }
    plan.libraries.push(chosen);
    Ok(())
}

/// Leaves out of a CUDA library each `.hip` source that has no `.cu` counterpart. If the library
/// can never be built for HIP, that is an error. Otherwise the user is told, unless a rule excludes
/// the source anyway.
fn leave_out_hip_sources<'a>(
    chosen: &mut LibraryPlan,
    library: &'a Library,
    files: &LibraryFiles,
    rules: &mut Rules<'a>,
    plan: &mut Plan,
) -> Result<()> {
    let name = &library.name;
    let backends = rules.manifest.backends.as_deref().unwrap_or(Backend::ALL);
    let may_be_hip = library.allows(Backend::Hip) && backends.contains(&Backend::Hip);
    let mut targets = plan.targets.clone();
    targets.retain(|target| Some(target.backend()) == chosen.backend);
    for files in files.gpu.values() {
        let Some(path) = files.hip_only() else {
            continue;
        };
        let is_meant = targets.iter().all(|it| rules.excludes(path, *it));
        if !is_meant {
            let source = path.display();
            if !may_be_hip {
                let message = format!(
                    "the library `{name}` is built only for CUDA, and its source {source} only for HIP"
                );
                return Err(Error::input(message).at(&library.location).help(format!(
                    "rename it to `.cu`, or leave it out of `sources` with \"!{source}\""
                )));
            }
            plan.skipped.push(format!(
                "{source} in the library `{name}` of {}: it has no .cu twin for CUDA",
                plan.package
            ));
        }
        chosen.sources.push(LibrarySource {
            path: path.clone(),
            row: rules.row(files, &targets, Some(library))?,
            host_settings: Settings::default(),
            host_alternatives: Vec::new(),
            excused_targets: BTreeSet::new(),
            language: Language::Gpu,
            is_fallback: false,
        });
    }
    Ok(())
}

/// The library as one backend would build it.
type Candidate = (Backend, LibraryPlan);

fn has_device_code((_, library): &Candidate) -> bool {
    library.units().next().is_some()
}

/// Chooses the library's one backend. Two candidates are an error, unless a backend is optional. In
/// that case the machine may simply have both compilers, and the order of `backends` decides.
fn choose(
    mut candidates: Vec<Candidate>,
    library: &Library,
    rules: &Rules<'_>,
    plan: &mut Plan,
) -> Result<Option<Candidate>> {
    let manifest = rules.manifest;
    let name = &library.name;
    // C and C++ sources can be built for any backend, so they do not count towards the choice.
    if candidates.iter().any(has_device_code) {
        candidates.retain(has_device_code);
    } else {
        candidates.truncate(1);
    }
    if candidates.len() < 2 {
        return Ok(candidates.pop());
    }
    if !candidates
        .iter()
        .any(|(backend, _)| manifest.is_optional(*backend))
    {
        let message = format!("the library `{name}` would be built for both HIP and CUDA");
        let feature_of = |(backend, _): &Candidate| {
            let test = manifest.per_backend.get(backend)?.feature.as_ref()?;
            test.must_be_on.then(|| format!("`{}`", test.name))
        };
        let features: Option<BTreeSet<String>> = candidates.iter().map(feature_of).collect();
        let first_cure = match features.filter(|it| it.len() == candidates.len()) {
            Some(features) => format!("turn on only one of the features {}", text::list(features)),
            None => "give each backend a `feature` of its own".to_owned(),
        };
        return Err(Error::input(message)
            .at(&library.location)
            .note("the two archives would define the same symbols, and the first would win")
            .help(first_cure)
            .help("or pass `--backend`, or set the library's `backend` key"));
    }
    let order = manifest.backends.as_deref().unwrap_or(Backend::ALL);
    candidates.sort_by_key(|(own, _)| order.iter().position(|backend| backend == own));
    let chosen = candidates.remove(0);
    for (other, _) in candidates {
        plan.passed_over.insert(other);
        plan.skipped.push(format!(
            "{other} for the library `{name}` of {}: {} comes first in `backends`",
            plan.package, chosen.0
        ));
    }
    Ok(Some(chosen))
}

fn explain_absence(library: &Library, rules: &Rules<'_>, plan: &mut Plan) {
    let name = &library.name;
    if plan
        .targets
        .iter()
        .any(|target| library.allows(target.backend()))
    {
        plan.warnings.push(format!(
            "the library `{name}` is not built: no target remains for its sources"
        ));
    } else if let Some(backend) = library.backend
        && rules
            .config
            .unmet_feature(rules.manifest, backend)
            .is_none()
    {
        plan.skipped.push(format!(
            "the library `{name}` of {}: the list has no {backend} target",
            plan.package
        ));
    }
}
