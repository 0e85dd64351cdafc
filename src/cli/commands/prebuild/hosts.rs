//! One prebuilt file has libraries for several hosts, and `prebuild` builds those of one.

use std::collections::BTreeSet;

use gpu_prebuilt::internal::{Contents, PrebuiltFile};

use crate::cli::cargo::rustc;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::Project;
use crate::pipeline::PlannedPackage;
use crate::pipeline::prebuilt::{Changes, input_changes, today};
use crate::plan::{Configuration, prebuilt};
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
        differences.extend(Changes::of(file, &planned.plan, &planned).all());
        // A build passes over such images, but only a feature is a reason to publish them.
        let mut rules = planned.manifest.rules.iter();
        if !rules.any(|rule| rule.feature.is_some() && (rule.skip || rule.only.is_some())) {
            let labels = prebuilt::left_out(file, &planned.plan).into_iter();
            differences.extend(labels.filter_map(|label| {
                let (module, target) = label.rsplit_once(' ')?;
                Some(format!("`{module}` is no longer built for {target}"))
            }));
        }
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
    for config in configurations(&earlier, invocation, project)? {
        let triple = config.platform.triple.clone();
        if triple == project.planned.config.platform.triple {
            continue;
        }
        let planned = plan(project, config)?;
        let plan = &planned.plan;
        // The images are the new file's, and the libraries the earlier one's.
        let mut differences = input_changes(&earlier, plan, &planned);
        differences.extend(prebuilt::module_differences(&file.index, plan));
        differences.extend(Changes::of(&earlier, plan, &planned).of_libraries);
        if let Some(why) = differences.first() {
            terminal.warn(format!("the libraries for {triple} are dropped, since {why}; run `cargo gpu-build prebuild --target {triple}`"));
            continue;
        }
        let archives = plan
            .libraries
            .iter()
            .filter_map(|library| earlier.archive(&library.name, &triple));
        file.archives.extend(archives.cloned());

        // Another host's code may have read other headers, and other variables.
        let today = today(plan, &planned);
        let mut inputs = earlier.inputs.clone();
        for (place, contents) in &mut inputs.files {
            if let (Contents::Blake3Text(_), Some(path)) =
                (&contents, earlier.inputs.path_of(place, &today))
            {
                *contents = Contents::of(&path, false);
            }
        }
        let host_keys = today.host_flags().map(|variable| variable.key());
        inputs.flags.retain(|key, _| host_keys.contains(key));
        inputs.extend(std::mem::take(&mut file.inputs));
        file.inputs = inputs;
    }
    file.archives
        .sort_by(|a, b| (&a.triple, &a.library).cmp(&(&b.triple, &b.library)));
    Ok(())
}
