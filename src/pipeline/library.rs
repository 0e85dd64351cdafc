//! One library's jobs, and what can be checked of it only once they have run.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use crate::cache::Store;
use crate::engine::Results;
use crate::image::agreement::{Mismatch, MismatchKind};
use crate::job::{Artifact, Jobs};
use crate::plan::{Alternative, Language, LibraryPlan, LibrarySource, LinkedLibrary, Settings};
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::toolchain::seal::{self, SealedLibrary, SourceObjects};
use crate::toolchain::{HostCompiler, JobContext, Selected, Toolchain, host_digest};

pub struct LibraryJobs<'a> {
    pub library: &'a LibraryPlan,
    pub archive: Artifact,
    mismatches: Option<Artifact>,
    /// `None` for a library of plain C and C++.
    pub selected: Option<Rc<Selected>>,
    /// The items of `link` whose objects are in the archive.
    pub merged: Vec<LinkedLibrary>,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub gpu_sources: Vec<SourceObjects>,
    comparisons: Vec<HostTextComparison<'a>>,
}

/// The digests of a source's preprocessed text for the host as it is compiled, and as one target would have it.
struct HostTextComparison<'a> {
    source: &'a LibrarySource,
    alternative: &'a Alternative,
    digests: [Artifact; 2],
}

impl<'a> LibraryJobs<'a> {
    pub fn add(
        library: &'a LibraryPlan,
        selected: Option<Rc<Selected>>,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Self> {
        let toolchain = selected.as_ref().map(|it| &*it.toolchain);
        let SealedLibrary {
            archive,
            mismatches,
            merged,
            gpu_sources,
        } = seal::add_jobs(library, toolchain, context, jobs)?;
        Ok(Self {
            archive,
            mismatches,
            merged,
            gpu_sources,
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

    /// Refuses an archive that links, but would compute a wrong result.
    pub fn check(&self, archive: &[u8], results: &Results, store: &Store) -> Result<()> {
        self.check_for_private_copies(archive, results)?;
        self.check_host_settings(results)?;
        let Some(file) = &self.mismatches else {
            return Ok(());
        };
        let mismatches = seal::read_mismatches(&store.known_blob(results.hash(file)?)?)?;
        let mut sources = self.library.built_sources().zip(mismatches);
        sources.try_for_each(|(source, found)| check_kernels(source, found))
    }

    fn check_for_private_copies(&self, archive: &[u8], results: &Results) -> Result<()> {
        let own = results
            .successes()
            .filter(|(job, _)| self.has_source(&job.source));
        let logs: Vec<&str> = own.map(|(_, log)| log).collect();
        let toolchain = self.selected.as_ref().map(|it| &it.toolchain);
        let Some(variable) = toolchain.and_then(|it| it.private_copy(&logs, archive)) else {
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

    /// Refuses a source whose host code depends on which of its targets the host follows.
    fn check_host_settings(&self, results: &Results) -> Result<()> {
        let (mut sources, mut names, mut lines) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for HostTextComparison {
            source,
            alternative,
            digests,
        } in &self.comparisons
        {
            // Settings with which the host's text cannot even be preprocessed differ too.
            let [chosen, other] = digests.each_ref().map(|digest| results.hash(digest).ok());
            if chosen.is_none() || chosen != other {
                sources.insert(source.path.display().to_string());
                names.extend(alternative.differences(&source.host_settings));
                lines.extend(&alternative.rule_lines);
            }
        }
        if sources.is_empty() {
            return Ok(());
        }
        let rules = text::list(
            lines
                .iter()
                .map(|line: &&usize| format!("Cargo.toml:{line}")),
        );
        let rule = if lines.is_empty() {
            "add a [[package.metadata.gpu.rule]] for those sources with".to_owned()
        } else {
            format!("give the rule at {rules}")
        };
        Err(Error::input(format!(
            "the targets of {} disagree on {}, which changes the host code that they share",
            text::short_list(sources),
            text::list(names.iter().map(|name| format!("`{name}`")))
        ))
        .note("the host code is compiled once, and must suit every target's kernels")
        .help(format!(
            "if one host code suits them all, {rule} `host = false` to compile it without that \
             rule's settings, or `host = true` to compile it with them"
        )))
    }
}

/// Refuses a kernel that the host can launch and a target cannot run, unless a `host` key allows it.
fn check_kernels(source: &LibrarySource, mut mismatches: Vec<Mismatch>) -> Result<()> {
    const MOST_NOTES: usize = 8;
    // No key explains a kernel that is in an image and still cannot be launched.
    let may_excuse = |each: &Mismatch| each.kind != MismatchKind::Unregistered;
    mismatches.retain(|each| !(may_excuse(each) && source.excused_targets.contains(&each.target)));
    mismatches.sort();
    let Some(first) = mismatches.first() else {
        return Ok(());
    };
    let path = source.path.display().to_string();
    let excusable = mismatches.iter().filter(|each| may_excuse(each));
    let targets: BTreeSet<String> = excusable.map(|it| it.target.to_string()).collect();
    let hidden = mismatches.len().checked_sub(MOST_NOTES).filter(|n| *n > 0);
    let mut error = Error::compiler(format!(
        "the host code of {path} and its device code disagree on the kernel {}",
        first.kernel_name()
    ))
    .notes(text::strings(mismatches.iter().take(MOST_NOTES)))
    .notes(hidden.map(|count| format!("and {count} more")))
    .help(
        "keep macros that only a device pass defines, such as __CUDA_ARCH__ and __GFX9__, out of \
         kernels' declarations, template arguments and parameter types",
    );
    let is_of_sizes = |each: &Mismatch| matches!(each.kind, MismatchKind::Parameters { .. });
    if mismatches.iter().any(is_of_sizes) {
        error = error.help(
            "look in `host-flags` and CXXFLAGS for what changes a type on the host alone, such as \
             -fshort-enums or a macro, and remove it",
        );
    }
    if targets.is_empty() {
        return Err(error);
    }
    Err(error.help(format!(
        "if the program never launches it there, add a [[package.metadata.gpu.rule]] with \
         sources = [{path:?}], targets = {:?} and host = false",
        Vec::from_iter(targets)
    )))
}

fn add_comparisons<'a>(
    library: &'a LibraryPlan,
    toolchain: Option<&dyn Toolchain>,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<Vec<HostTextComparison<'a>>> {
    let mut comparisons = Vec::new();
    let sources = library.built_sources().chain(&library.plain_sources);
    for source in sources.filter(|source| !source.host_alternatives.is_empty()) {
        let mut digest_with = |settings: &Settings| -> Result<Artifact> {
            let (recipe, scan) = match (toolchain, source.language) {
                (Some(it), Language::Gpu) => it.host_scan(library, source, settings, context)?,
                _ => HostCompiler::of(toolchain, context)?
                    .scan(source, settings, library, context)?,
            };
            Ok(host_digest::add_digest(&source.path, recipe, scan, jobs))
        };
        let chosen = digest_with(&source.host_settings)?;
        for alternative in &source.host_alternatives {
            let digests = [chosen.clone(), digest_with(&alternative.settings)?];
            comparisons.push(HostTextComparison {
                source,
                alternative,
                digests,
            });
        }
    }
    Ok(comparisons)
}
