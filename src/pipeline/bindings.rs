//! Gathers what a build has learnt of its kernels, for the file of bindings.

use std::collections::BTreeSet;

use gpu_bundle::Target;

use super::PlannedPackage;
use super::compile::Finished;
use crate::bindings::{Compiled, CompiledImage, Constant, Constants, with_cpp_names};
use crate::manifest::Rule;
use crate::plan::{Module, Unit, expand_sets};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::text;
use crate::targets::Item;
use crate::toolchain::{self, signatures};

/// Refuses a file of bindings that does not describe what was compiled.
pub fn check(finished: &Finished<'_>, reporter: &mut dyn Reporter) -> Result<()> {
    let plan = &finished.resolved.package.plan;
    match &plan.bindings {
        Some(file) => crate::bindings::check(&plan.root, file, &gather(finished)?, reporter),
        None => Ok(()),
    }
}

/// Returns an entry for each of the plan's modules, even one with no image.
pub fn gather(finished: &Finished<'_>) -> Result<Vec<Compiled>> {
    let package = &finished.resolved.package;
    let PlannedPackage { manifest, plan, .. } = package;
    let items = expand_sets(
        manifest,
        manifest.lists.archs.as_deref().unwrap_or_default(),
    )?;
    let listed: BTreeSet<Target> = items.iter().filter_map(Item::target).collect();
    // The user of a published crate cannot write its bindings again, and may have a compiler that
    // gives it other kernels. Only a wrong signature must stop that build.
    let is_authors = !manifest.is_packaged;
    let has_whole_list = !items.is_empty()
        && items.iter().all(|item| {
            item.target()
                .is_some_and(|target| plan.targets.contains(&target))
        });

    let mut modules: Vec<Compiled> = plan
        .modules
        .iter()
        .map(|module| Compiled {
            module: module.name.clone(),
            images: Vec::new(),
            is_authors,
            is_complete: is_authors && has_whole_list && !varies_between_builds(module, package),
        })
        .collect();
    for image in &finished.jobs.images {
        let units = &plan.modules[image.module].row.units;
        let Some(unit) = units.iter().find(|unit| unit.target == image.target) else {
            continue;
        };
        let file = finished.read(&signatures::beside(&image.file, image.target))?;
        let is_listed = listed.is_empty()
            || listed.contains(&unit.listed)
            || !plan.targets.contains(&unit.listed);
        modules[image.module].images.push(CompiledImage {
            target: image.target,
            signatures: with_cpp_names(signatures::decode(&file)?),
            constants: constants(unit, package)?,
            must_be_bound: is_authors && is_listed,
        });
    }
    Ok(modules)
}

/// Whether another feature, platform or toolkit may give a module other kernels.
fn varies_between_builds(module: &Module, package: &PlannedPackage<'_>) -> bool {
    let units = &module.row.units;
    let mut rules = package.manifest.rules.iter().zip(&package.sources.rules);
    rules.any(|(rule, files)| {
        depends_on_the_build(rule)
            && (units.is_empty() || units.iter().any(|unit| files.cover(&unit.source)))
    })
}

fn depends_on_the_build(rule: &Rule) -> bool {
    rule.feature.is_some() || rule.platform.is_some() || !rule.toolkit.is_empty()
}

/// The unit's numeric `defines`, with the values that the compiler gets. One that a rule may change
/// for another build or another target is no constant.
fn constants(unit: &Unit, package: &PlannedPackage<'_>) -> Result<Constants> {
    let mut macros = toolchain::macros(unit, &package.plan, package.config.env)?;
    for (rule, files) in package.manifest.rules.iter().zip(&package.sources.rules) {
        if files.cover(&unit.source) && (depends_on_the_build(rule) || rule.targets.is_some()) {
            macros.retain(|name, _| !rule.settings.defines.contains_key(name));
        }
    }
    let names = unit
        .settings
        .defines
        .keys()
        .filter(|name| text::is_identifier(name));
    let constant = |name: &String| Some((name.clone(), Constant::parse(macros.get(name)?)?));
    Ok(names.filter_map(constant).collect())
}
