//! One prebuilt file has libraries for several hosts, and `prebuild` builds those of one.

use std::collections::BTreeSet;

use gpu_prebuilt::internal::{Contents, PrebuiltFile};

use crate::pipeline::PlannedPackage;
use crate::pipeline::prebuilt::freshness::{Changes, current_build, input_changes};
use crate::pipeline::prebuilt::settings;
use crate::plan::{Configuration, Platform};
use crate::support::error::Result;
use crate::support::event::{Reporter, Silent};

/// Plans one package for each of a file's hosts.
pub struct Hosts<'h, 'a> {
    /// The package, planned for the host that the command was given.
    pub package: &'h PlannedPackage<'a>,
    /// Gives the platform of a triple.
    pub platform_of: &'h dyn Fn(&str) -> Result<Platform>,
}

impl<'a> Hosts<'_, 'a> {
    /// The configuration for each host that the file has libraries for, or else the package's own.
    pub(super) fn configurations(&self, file: &PrebuiltFile) -> Result<Vec<Configuration<'a>>> {
        let own = &self.package.config;
        let triples: BTreeSet<&str> = file.archives.iter().map(|it| &*it.triple).collect();
        let mut all = Vec::new();
        for triple in triples {
            let mut config = own.clone();
            if triple != own.platform.triple {
                config.platform = (self.platform_of)(triple)?;
            }
            all.push(config);
        }
        if all.is_empty() {
            all.push(own.clone());
        }
        Ok(all)
    }

    pub(super) fn plan(&self, config: Configuration<'a>) -> Result<PlannedPackage<'a>> {
        let manifest = self.package.manifest.clone();
        PlannedPackage::new(self.package.machine, manifest, config, &mut Silent)
    }

    /// Each way in which the file is stale for any of its hosts. With `needs_own_host`, the file must
    /// also serve the host that the command was given.
    pub fn differences(&self, file: &PrebuiltFile, needs_own_host: bool) -> Result<Vec<String>> {
        let mut configs = self.configurations(file)?;
        configs.extend(needs_own_host.then(|| self.package.config.clone()));
        let mut differences = Vec::new();
        for config in configs {
            let planned = self.plan(config)?;
            let changes = Changes::of(file, &planned);
            differences.extend(changes.of_images.into_iter().chain(changes.of_libraries));
            // The file has images that the plan leaves out. A build would ignore them. But unless a
            // feature could need them, they should not be published.
            let mut rules = planned.manifest.rules.iter();
            if !rules.any(|rule| rule.feature.is_some() && (rule.skip || rule.only.is_some())) {
                let labels = settings::left_out(file, &planned.plan).into_iter();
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

    /// Copies the other hosts' libraries from the `earlier` file, if they are still fresh.
    pub fn keep_others(
        &self,
        file: &mut PrebuiltFile,
        earlier: PrebuiltFile,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        for config in self.configurations(&earlier)? {
            let triple = config.platform.triple.clone();
            if triple == self.package.config.platform.triple {
                continue;
            }
            let planned = self.plan(config)?;
            let plan = &planned.plan;
            // The images are the new file's, and the libraries the earlier one's.
            let mut differences = input_changes(&earlier, &planned);
            differences.extend(settings::module_differences(&file.index, plan));
            differences.extend(Changes::of(&earlier, &planned).of_libraries);
            if let Some(why) = differences.first() {
                reporter.warn(format!("the libraries for {triple} are dropped, since {why}; run `cargo gpu-build prebuild --target {triple}`"));
                continue;
            }
            let archives = plan
                .libraries
                .iter()
                .filter_map(|library| earlier.archive(&library.name, &triple));
            file.archives.extend(archives.cloned());

            // Another host's code may have read other headers, and other variables.
            let current = current_build(&planned);
            let mut inputs = earlier.inputs.clone();
            for (place, contents) in &mut inputs.files {
                if let (Contents::Blake3Text(_), Some(path)) =
                    (&contents, earlier.inputs.path_of(place, &current))
                {
                    *contents = Contents::of(&path, false);
                }
            }
            let host_keys = current.host_flags().map(|variable| variable.key());
            inputs.flags.retain(|key, _| host_keys.contains(key));
            inputs.extend(std::mem::take(&mut file.inputs));
            file.inputs = inputs;
        }
        file.archives
            .sort_by(|a, b| (&a.triple, &a.library).cmp(&(&b.triple, &b.library)));
        Ok(())
    }
}
