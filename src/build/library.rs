//! One library's jobs, and what can be checked of it only once they have run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use gpu_bundle::Target;

use crate::engine::Results;
use crate::image::archive::Expected;
use crate::job::{Artifact, Jobs};
use crate::plan::{Dissent, Language, LibraryPlan, LibrarySource, Settings};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::toolchain::{self, JobContext, Selected, Toolchain, host_digest};

pub struct LibraryJobs<'a> {
    pub library: &'a LibraryPlan,
    pub archive: Artifact,

    pub selected: Rc<Selected>,
    comparisons: Vec<Comparison<'a>>,
}

/// The digests of a source's host code as it is compiled, and as one target would have it.
struct Comparison<'a> {
    source: &'a LibrarySource,
    dissent: &'a Dissent,
    digests: [Artifact; 2],
}

/// An archive's members, and what they must hold.
struct Members {
    files: Vec<(String, Artifact)>,
    expected: Expected,
}

impl<'a> LibraryJobs<'a> {
    pub fn add(
        library: &'a LibraryPlan,
        selected: Rc<Selected>,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Self> {
        let is_relocatable = toolchain::is_relocatable(library, context.plan, context.probe.env)?;
        let context = &JobContext {
            is_relocatable,
            ..*context
        };
        let toolchain = &*selected.toolchain;
        let Members { files, expected } = Members::add_jobs(library, toolchain, context, jobs)?;
        let compiler = toolchain.compiler();
        Ok(Self {
            archive: context.host.archive(
                &library.name,
                files,
                expected,
                compiler,
                context.probe,
                jobs,
            )?,
            comparisons: add_comparisons(library, toolchain, context, jobs)?,
            library,
            selected,
        })
    }

    pub fn has_source(&self, path: &str) -> bool {
        self.library
            .built_sources()
            .any(|source| *source.path == *Path::new(path))
    }

    pub fn rdc_help(&self) -> String {
        format!(
            "to share device code between sources, set `rdc = true` under \
             [package.metadata.gpu.library.{}]",
            self.library.name
        )
    }

    pub fn check_for_private_copies(&self, archive: &[u8], results: &Results) -> Result<()> {
        let own = results
            .successes()
            .filter(|(job, _)| self.has_source(&job.source));
        let logs: Vec<&str> = own.map(|(_, log)| log).collect();
        let Some(variable) = self.selected.toolchain.private_copy(&logs, archive) else {
            return Ok(());
        };
        let message = format!(
            "the sources of the library `{}` would each get a private copy of the device variable \
             `{variable}`",
            self.library.name
        );
        Err(Error::compiler(message)
            .note("it is declared `extern`, but no source would see what another writes to it")
            .help(self.rdc_help()))
    }

    /// Warns once for all the sources whose host code depends on the same disputed settings.
    pub fn warn_of_disputed_host_code(&self, results: &Results, reporter: &mut dyn Reporter) {
        let mut disputes: BTreeMap<(String, String), BTreeSet<String>> = BTreeMap::new();
        for Comparison {
            source,
            dissent,
            digests,
        } in &self.comparisons
        {
            let [chosen, other] = digests.each_ref().map(|digest| results.hash(digest).ok());
            if chosen != other {
                let names = dissent.differences(&source.host_settings);
                let names = text::list(names.iter().map(|name| format!("`{name}`")));
                let lines = dissent
                    .rule_lines
                    .iter()
                    .map(|line| format!("Cargo.toml:{line}"));
                let sources = disputes.entry((names, text::list(lines))).or_default();
                sources.insert(source.path.display().to_string());
            }
        }
        for ((names, rules), sources) in disputes {
            reporter.warn(format!(
                "the targets of {} disagree on {names}, which changes the host code that they \
                 share; give the rule at {rules} `host = false` to keep its settings from the \
                 host, or `host = true`",
                text::short_list(sources)
            ));
        }
    }
}

impl Members {
    fn add_jobs(
        library: &LibraryPlan,
        toolchain: &dyn Toolchain,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Self> {
        let mut members = Self {
            files: Vec::new(),
            expected: Expected::new(library.backend, &context.host.platform.triple),
        };
        let mut plain_objects = Vec::new();
        for source in &library.plain_sources {
            let compiler = toolchain.host_compiler(context)?;
            plain_objects.push((source, compiler.add_object(source, library, context, jobs)?));
        }
        if context.is_relocatable && library.units().next().is_some() {
            let numbered = plain_objects.into_iter().enumerate();
            let named = numbered.map(|(number, (_, object))| (format!("plain-{number}.o"), object));
            let object = toolchain.linked_object(library, named.collect(), context, jobs)?;
            let targets = library.units().map(|unit| unit.target).collect();
            members.push(Path::new(&library.name), vec![object], targets);
            return Ok(members);
        }
        for source in library.built_sources() {
            let objects = toolchain.objects(library, source, context, jobs)?;
            let targets = source.row.units.iter().map(|unit| unit.target).collect();
            members.push(&source.path, objects, targets);
        }
        for (source, object) in plain_objects {
            members.push(&source.path, vec![object], BTreeSet::new());
        }
        Ok(members)
    }

    fn push(&mut self, source: &Path, objects: Vec<Artifact>, targets: BTreeSet<Target>) {
        self.expected.add_source(source, objects.len(), targets);
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for object in objects {
            // The number keeps apart the objects of like-named sources.
            self.files
                .push((format!("{}-{stem}.o", self.files.len()), object));
        }
    }
}

fn add_comparisons<'a>(
    library: &'a LibraryPlan,
    toolchain: &dyn Toolchain,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<Vec<Comparison<'a>>> {
    let mut comparisons = Vec::new();
    let sources = library.built_sources().chain(&library.plain_sources);
    for source in sources.filter(|source| !source.dissents.is_empty()) {
        let mut digest_with = |settings: &Settings| -> Result<Artifact> {
            let (recipe, scan) = match source.language {
                Language::Gpu => toolchain.host_scan(library, source, settings, context)?,
                Language::C | Language::Cpp => toolchain
                    .host_compiler(context)?
                    .scan(source, settings, library, context)?,
            };
            Ok(host_digest::add_digest(&source.path, recipe, scan, jobs))
        };
        let chosen = digest_with(&source.host_settings)?;
        for dissent in &source.dissents {
            let digests = [chosen.clone(), digest_with(&dissent.settings)?];
            comparisons.push(Comparison {
                source,
                dissent,
                digests,
            });
        }
    }
    Ok(comparisons)
}
