//! One prebuilt file has libraries for several hosts, and `prebuild` builds those of one.

use std::collections::{BTreeMap, BTreeSet};

use gpu_prebuilt::internal::PrebuiltFile;

use crate::build::PlannedPackage;
use crate::cli::cargo::rustc;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::Project;
use crate::plan::{Configuration, Plan, prebuilt};
use crate::support::error::Result;
use crate::support::event::{Reporter, Silent};

/// The project's configuration for each host that the file has libraries for, or else as it is.
pub fn configurations<'a>(
    file: &PrebuiltFile,
    invocation: &Invocation<'_>,
    project: &Project<'a>,
) -> Result<Vec<Configuration<'a>>> {
    let own = &project.planned.config;
    let triples: BTreeSet<&str> = file
        .archives
        .iter()
        .map(|archive| &*archive.triple)
        .collect();
    let mut all = Vec::new();
    for triple in triples {
        let mut config = own.clone();
        if triple != own.platform.triple {
            config.platform = rustc::platform(Some(triple), invocation.env())?;
        }
        all.push(config);
    }
    if all.is_empty() {
        all.push(own.clone());
    }
    Ok(all)
}

pub fn plan<'a>(project: &Project<'a>, config: Configuration<'a>) -> Result<PlannedPackage<'a>> {
    PlannedPackage::new(
        project.planned.machine,
        project.planned.manifest.clone(),
        config,
        &mut Silent,
    )
}

pub fn differences_for(file: &PrebuiltFile, plan: &Plan, triple: &str) -> Vec<String> {
    let mut differences = prebuilt::differences(&file.index, plan);
    differences.extend(prebuilt::library_differences(file, plan, triple));
    differences
}

/// Each way in which the file is stale, for any of its hosts or the one that `--target` names.
pub fn differences(
    file: &PrebuiltFile,
    invocation: &Invocation<'_>,
    project: &Project<'_>,
) -> Result<Vec<String>> {
    let mut configs = configurations(file, invocation, project)?;
    if invocation.options.cargo.target.is_some() {
        configs.push(project.planned.config.clone());
    }
    let mut differences = Vec::new();
    for config in configs {
        let planned = plan(project, config)?;
        differences.extend(differences_for(
            file,
            &planned.plan,
            &planned.config.platform.triple,
        ));
    }
    let mut seen = BTreeSet::new();
    differences.retain(|each| seen.insert(each.clone()));
    Ok(differences)
}

/// Takes over the other hosts' libraries from the `earlier` file, as far as they are fresh.
pub fn keep_others(
    file: &mut PrebuiltFile,
    earlier: PrebuiltFile,
    invocation: &Invocation<'_>,
    project: &Project<'_>,
    terminal: &mut Terminal,
) -> Result<()> {
    let mut has_kept_any = false;
    for config in configurations(&earlier, invocation, project)? {
        let triple = config.platform.triple.clone();
        if triple == project.planned.config.platform.triple {
            continue;
        }
        let plan = plan(project, config)?.plan;
        // The images are the new file's, and the libraries the earlier one's.
        let mut differences = prebuilt::file_differences(&earlier.index, &plan);
        differences.extend(prebuilt::pin_differences(&earlier.index, &plan));
        differences.extend(prebuilt::differences(&file.index, &plan));
        differences.extend(prebuilt::library_differences(&earlier, &plan, &triple));
        if let Some(why) = differences.first() {
            terminal.warn(format!("the libraries for {triple} are dropped, since {why}; run `cargo gpu-build prebuild --target {triple}`"));
            continue;
        }
        let archives = plan
            .libraries
            .iter()
            .filter_map(|library| earlier.archive(&library.name, &triple));
        file.archives.extend(archives.cloned());
        has_kept_any = true;
    }
    if has_kept_any {
        // Another host's code may have read other headers.
        let mut properties: BTreeMap<String, String> =
            prebuilt::recorded_inputs(&earlier.index).cloned().collect();
        properties.extend(std::mem::take(&mut file.index.properties));
        file.index.properties = properties.into_iter().collect();
    }
    file.archives
        .sort_by(|a, b| (&a.triple, &a.library).cmp(&(&b.triple, &b.library)));
    Ok(())
}
