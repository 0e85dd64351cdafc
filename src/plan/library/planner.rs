//! Plans a library for one backend's targets: its sources, and the fallbacks for sources that no
//! target is left for.

use std::collections::BTreeSet;

use gpu_bundle::internal::Choice;
use gpu_bundle::{Backend, Target};

use super::{Language, LibraryPlan, LibrarySource, UnusedFallback};
use crate::manifest::{Library, Located};
use crate::plan::Unit;
use crate::plan::host::HostPlanner;
use crate::plan::rules::{EnabledRule, Rules};
use crate::plan::sources::{LibraryFiles, SourceFiles, is_c};
use crate::support::error::Result;

pub struct Planner<'p, 'a> {
    pub library: &'a Library,
    pub backend: Backend,
    pub targets: &'p [Target],
    pub rules: &'p mut Rules<'a>,
}

impl<'a> Planner<'_, 'a> {
    /// Returns `None` if no source is built.
    pub fn plan(&mut self, files: &LibraryFiles) -> Result<Option<LibraryPlan>> {
        let all = self.sources(files)?;
        if !all.iter().any(LibrarySource::is_built) {
            return Ok(None);
        }
        let library = self.library;
        let links = self.links(&all);
        let unused_fallbacks = self.unused_fallbacks(&all)?;
        let (sources, mut plain_sources): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|source| source.language == Language::Gpu);
        plain_sources.retain(LibrarySource::is_built);
        Ok(Some(LibraryPlan {
            record: self.record(&sources),
            depends_on_rules: files.paths().any(|path| self.rules.may_vary(path)),
            sources,
            plain_sources,
            unused_fallbacks,
            ..LibraryPlan::without_sources(library, Some(self.backend), &links, self.rules)?
        }))
    }

    fn sources(&mut self, files: &LibraryFiles) -> Result<Vec<LibrarySource>> {
        let mut sources = Vec::new();
        for files in files.gpu.values() {
            sources.extend(self.source(files, Language::Gpu)?);
        }
        for path in &files.plain {
            sources.extend(self.source(&SourceFiles::only(path.clone()), Language::Cpp)?);
        }
        for files in self.needed_fallbacks(&sources) {
            if let Some(fallback) = self.source(&files, Language::Gpu)?
                && sources.iter().all(|source| source.path != fallback.path)
            {
                sources.push(LibrarySource {
                    is_fallback: true,
                    ..fallback
                });
            }
        }
        Ok(sources)
    }

    /// Plans one source. A C or C++ source is planned for each target too, since rules apply to it
    /// as to any other. A `.c` file is always C, whatever `language` says.
    fn source(&mut self, files: &SourceFiles, language: Language) -> Result<Option<LibrarySource>> {
        let Some(path) = files.for_backend(self.backend) else {
            return Ok(None);
        };
        let row = self.rules.row(files, self.targets, Some(self.library))?;
        let mut host = HostPlanner {
            rules: self.rules,
            library: self.library,
            backend: self.backend,
            units: &row.units,
        };
        let host_settings = host.settings()?;
        Ok(Some(LibrarySource {
            path: path.clone(),
            host_alternatives: host.alternatives(&host_settings)?,
            excused_targets: host.excused_targets(),
            language: if is_c(path) { Language::C } else { language },
            row,
            host_settings,
            is_fallback: false,
        }))
    }

    /// The library's own `link`, and that of each rule which matches something that is built.
    fn links(&self, sources: &[LibrarySource]) -> Vec<&'a Located<String>> {
        let mut items = Vec::from_iter(&self.library.link);
        for enabled in &self.rules.enabled {
            let mut units = sources.iter().flat_map(|source| &source.row.units);
            if units.any(|unit| enabled.matches_unit(unit)) {
                items.extend(&enabled.rule.link);
            }
        }
        items
    }

    fn record(&self, sources: &[LibrarySource]) -> gpu_bundle::Library {
        let units = || sources.iter().flat_map(|source| &source.row.units);
        let mut record = gpu_bundle::Library::new(units().map(|unit| unit.target).collect());
        for enabled in &self.rules.enabled {
            let covered = sources
                .iter()
                .filter(|source| enabled.files.cover(&source.path));
            // Each source has its own best image for a GPU, so a rule with `sources` is evaluated
            // for each source separately.
            let choices: BTreeSet<Choice> = match enabled.rule {
                rule if rule.sources.is_some() && !rule.skip => covered
                    .map(|source| choice(enabled, &source.row.units))
                    .collect(),
                _ => covered.take(1).map(|_| choice(enabled, units())).collect(),
            };
            if let Some(cfg) = &enabled.rule.cfg
                && !choices.is_empty()
            {
                record.add_rule(cfg, choices);
            }
        }
        record
    }

    /// The user of a published crate cannot mend a fallback, and is spared the comparison.
    fn unused_fallbacks(&mut self, sources: &[LibrarySource]) -> Result<Vec<UnusedFallback>> {
        let manifest = self.rules.manifest;
        let mut unused = Vec::new();
        if manifest.bindings.is_none() || manifest.is_packaged {
            return Ok(unused);
        }
        // A file that is not built must set no cfg.
        let cfgs = self.rules.cfgs.clone();
        for enabled in self.rules.enabled.clone() {
            let covered = sources.iter().filter(|it| enabled.files.cover(&it.path));
            let built = covered.filter(|it| it.is_built() && !it.is_fallback);
            let replaced: Vec<_> = built.map(|it| it.path.clone()).collect();
            if replaced.is_empty() {
                continue;
            }
            let mut files = Vec::new();
            for fallback in enabled.files.fallback.values() {
                let file = self.source(fallback, Language::Gpu)?;
                files.extend(file.filter(LibrarySource::is_built));
            }
            unused.extend((!files.is_empty()).then(|| UnusedFallback {
                files,
                replaced,
                has_cfg: enabled.rule.cfg.is_some(),
            }));
        }
        self.rules.cfgs = cfgs;
        Ok(unused)
    }

    /// The fallbacks of each rule that covers some of `sources` but leaves none of them built.
    fn needed_fallbacks(&self, sources: &[LibrarySource]) -> Vec<SourceFiles> {
        let mut fallbacks = Vec::new();
        for rule in &self.rules.enabled {
            let covered: Vec<&LibrarySource> = sources
                .iter()
                .filter(|source| rule.files.cover(&source.path))
                .collect();
            if !covered.is_empty() && !covered.iter().any(|source| source.is_built()) {
                fallbacks.extend(rule.files.fallback.values().cloned());
            }
        }
        fallbacks
    }
}

/// Whether a rule holds for the target of each unit.
fn choice<'u>(rule: &EnabledRule<'_>, units: impl IntoIterator<Item = &'u Unit>) -> Choice {
    let mut choice = Choice::new();
    for unit in units {
        let names = [unit.listed, unit.target];
        choice.insert(
            unit.target,
            rule.matches_target(&names) && rule.allows(&names),
        );
    }
    choice
}
