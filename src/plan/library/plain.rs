//! Plans a library of plain C and C++, which is built whatever the targets are.

use std::collections::BTreeSet;

use super::{Language, LibraryPlan, LibrarySource};
use crate::manifest::{Library, Rule};
use crate::plan::Row;
use crate::plan::rules::{EnabledRule, Rules};
use crate::plan::sources::{LibraryFiles, is_c};
use crate::support::error::Result;

/// Returns `None` if rules skip every source.
pub fn plan(
    library: &Library,
    files: &LibraryFiles,
    rules: &mut Rules<'_>,
) -> Result<Option<LibraryPlan>> {
    let mut enabled = rules.enabled.clone();
    enabled.retain(|it| !is_about_gpus(it.rule));
    let mut links = Vec::from_iter(&library.link);
    let mut sources = Vec::new();
    for path in &files.plain {
        let covers = |it: &&EnabledRule<'_>| it.files.cover(path);
        let matching = Vec::from_iter(enabled.iter().filter(covers).map(|it| it.rule));
        for name in matching.iter().flat_map(|rule| &rule.cfg) {
            rules.cfgs.insert(name.clone(), true);
        }
        if matching.iter().any(|rule| rule.skip) {
            continue;
        }
        let mut settings = rules.base_settings(None, Some(library))?;
        for rule in matching {
            settings.add(&rule.settings, rules.config, &mut rules.variables)?;
            links.extend(&rule.link);
        }
        sources.push(LibrarySource {
            path: path.as_path().into(),
            row: Row::default(),
            host_settings: settings.for_no_target(),
            host_alternatives: Vec::new(),
            excused_targets: BTreeSet::new(),
            language: if is_c(path) {
                Language::C
            } else {
                Language::Cpp
            },
            is_fallback: false,
        });
    }
    if sources.is_empty() {
        return Ok(None);
    }
    let mut plan = LibraryPlan::without_sources(library, None, &links, rules)?;
    plan.plain_sources = sources;
    Ok(Some(plan))
}

fn is_about_gpus(rule: &Rule) -> bool {
    rule.targets.is_some() || rule.only.is_some() || !rule.toolkit.is_empty()
}
