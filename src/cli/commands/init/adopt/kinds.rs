//! Decides which sources are modules, and which have host code and so belong to a library.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cpp_demangle::DemangleOptions;
use gpu_bundle::Backend;

use super::Hints;
use super::tree::{Tree, has_extension};
use crate::cli::args::SourceKind;
use crate::image::demangle;
use crate::image::source_contents::SourceContents;
use crate::pipeline::Session;
use crate::plan::Platform;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::{Reporter, Silent};
use crate::support::text;
use crate::toolchain::survey;

/// Where the sources lie, and the compilers to ask.
pub struct Survey<'a> {
    pub tree: &'a Tree,
    pub root: &'a Path,
    pub include: &'a [PathBuf],
    pub session: &'a Session<'a>,
    pub hints: Hints,
}

/// What each source becomes.
pub struct Sorted<'p> {
    pub kinds: BTreeMap<&'p Path, SourceKind>,
    /// Whether one source of the library uses another's device functions or variables.
    pub shares_device_code: bool,
}

type ContentsOf<'p> = BTreeMap<&'p Path, SourceContents>;

impl Survey<'_> {
    /// The sources that define `main`, such as examples and benchmarks.
    pub fn programs<'p>(&self, sources: &[&'p Path]) -> Result<Vec<&'p Path>> {
        let has_main = |path: &&Path| {
            let code = without_comments(&self.tree.texts[*path]);
            let words = Vec::from_iter(text::identifiers(&code));
            words.windows(2).any(|it| it == ["int", "main"])
        };
        let mut found = Vec::from_iter(sources.iter().copied().filter(has_main));
        // A source may have its `main` only with some macro, for a test of its own.
        let contents = self.ask_compilers(&found, &mut Silent)?;
        found.retain(|path| (contents.get(path)).is_none_or(|it| it.for_host.contains("main")));
        Ok(found)
    }

    pub fn sort<'p>(
        &self,
        sources: &[&'p Path],
        reporter: &mut dyn Reporter,
    ) -> Result<Sorted<'p>> {
        let contents = self.ask_compilers(sources, reporter)?;
        let mut kinds = BTreeMap::new();
        for &source in sources {
            let kind = match contents.get(source) {
                Some(it) if it.has_host_code => Some(SourceKind::Library),
                Some(it) => it.has_kernels.then_some(SourceKind::Module),
                None => guess(&self.tree.texts[source]),
            };
            kinds.extend(kind.map(|kind| (source, kind)));
        }
        let shares_device_code = self.add_what_the_library_uses(&contents, &mut kinds);

        // A source with neither host code nor kernels, such as a table, serves its neighbours.
        let folders_of = |wanted: SourceKind| -> BTreeSet<Option<&Path>> {
            let own = kinds.iter().filter(|(_, kind)| **kind == wanted);
            own.map(|(path, _)| path.parent()).collect()
        };
        let (of_modules, of_library) = (
            folders_of(SourceKind::Module),
            folders_of(SourceKind::Library),
        );
        for &source in sources {
            let is_alone = of_library.is_empty() || of_modules.contains(&source.parent());
            kinds.entry(source).or_insert(if is_alone {
                SourceKind::Module
            } else {
                SourceKind::Library
            });
        }

        self.settle_doubts(&contents, &mut kinds, reporter)?;
        warn_of_clashes(&contents, reporter);
        Ok(Sorted {
            kinds,
            shares_device_code,
        })
    }

    /// Moves each source that defines something for the library into it. Returns whether any such
    /// thing is device code.
    fn add_what_the_library_uses<'p>(
        &self,
        contents: &ContentsOf<'p>,
        kinds: &mut BTreeMap<&'p Path, SourceKind>,
    ) -> bool {
        let mut shares_device_code = false;
        let mut pending = Vec::from_iter(contents.iter().filter(|(_, it)| it.has_host_code));
        let of_devices = contents.values().flat_map(|it| &it.for_device);
        let device_names = BTreeMap::from_iter(of_devices.map(|it| (it, unqualified_name(it))));
        while let Some((path, user)) = pending.pop() {
            // A host object does not show what the device code uses, so the text must tell.
            let code = without_comments(&self.tree.texts[*path]);
            let words = BTreeSet::from_iter(text::identifiers(&code));
            let is_named = |symbol: &String| {
                !user.defined.contains(symbol) && words.contains(&*device_names[symbol])
            };
            for (other, theirs) in contents {
                let is_for_device = theirs.for_device.iter().any(is_named);
                shares_device_code |= is_for_device;
                if (is_for_device || !theirs.defined.is_disjoint(&user.undefined))
                    && kinds.insert(other, SourceKind::Library) != Some(SourceKind::Library)
                {
                    pending.push((other, theirs));
                }
            }
        }
        shares_device_code
    }

    /// A module drops its source's host code, so the user must decide if an `#if` hides some. A source
    /// that shows none only gets a warning, since `init` must work before a compiler is installed.
    fn settle_doubts(
        &self,
        contents: &ContentsOf<'_>,
        kinds: &mut BTreeMap<&Path, SourceKind>,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        let (mut conditional, mut uncompiled) = (Vec::new(), Vec::new());
        for (path, kind) in kinds.iter_mut().filter(|it| *it.1 == SourceKind::Module) {
            let source = &self.tree.texts[*path];
            let doubts = if !contents.contains_key(path) {
                &mut uncompiled
            } else if source.contains("#if") && guess(source) == Some(SourceKind::Library) {
                &mut conditional
            } else {
                continue;
            };
            match self.hints.treat_as {
                Some(chosen) => *kind = chosen,
                None => doubts.push(path.display()),
            }
        }
        if !conditional.is_empty() {
            let sources = text::short_list(conditional);
            let message = format!("{sources} may have host code under an `#if`");
            return Err(Error::input(message)
                .help("to keep that code, add `--treat-as library`")
                .help("to keep only the kernels, add `--treat-as module`"));
        }
        if !uncompiled.is_empty() {
            reporter.warn(format!(
                "no compiler here can compile {}, so `init` guesses that each has only kernels; if \
                 one has host code too, list it under [package.metadata.gpu.library.NAME]",
                text::short_list(uncompiled)
            ));
        }
        Ok(())
    }

    /// nvcc is asked first, and HIP's compiler gets what is left.
    fn ask_compilers<'p>(
        &self,
        sources: &[&'p Path],
        reporter: &mut dyn Reporter,
    ) -> Result<ContentsOf<'p>> {
        let toolchains = &self.session.toolchains;
        let mut contents = BTreeMap::new();
        for backend in [Backend::Cuda, Backend::Hip] {
            let mut left = sources.to_vec();
            left.retain(|path| {
                !contents.contains_key(path)
                    && (backend == Backend::Hip || !has_extension(path, &["hip"]))
            });
            if left.is_empty() {
                continue;
            }
            let selected = toolchains.select(backend, None, &mut Silent);
            let setup = match selected
                .and_then(|it| it.toolchain.setup(&Platform::default(), &toolchains.probe))
            {
                Ok(setup) => setup,
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(_) => continue,
            };
            let (name, count) = (&setup.compiler.name, text::count(left.len(), "source"));
            reporter.status("Asking", format!("{name} about the host code of {count}"));
            let answers = survey::run(&left, self.include, self.root, &setup, &toolchains.probe)?;
            let answers = left.into_iter().zip(answers);
            contents.extend(answers.filter_map(|(path, answer)| Some((path, answer?))));
        }
        Ok(contents)
    }
}

fn warn_of_clashes(contents: &ContentsOf<'_>, reporter: &mut dyn Reporter) {
    let mut owners = BTreeMap::new();
    for (path, own) in contents {
        let mut clashes = own.for_host.iter().filter_map(|name| {
            let owner: &Path = owners.entry(name).or_insert(*path);
            // A `.cu` file and its `.hip` twin are never built together.
            (owner.with_extension("") != path.with_extension("")).then_some((name, owner))
        });
        if let Some((name, owner)) = clashes.next() {
            reporter.warn(format!(
                "{} and {} both define `{}`, so the library cannot have both; leave one out, or \
                 make it a rule's `fallback`",
                owner.display(),
                path.display(),
                demangle(name, &Default::default())
            ));
        }
    }
}

/// The last resort, for a source that needs flags or headers which only its old build script has.
fn guess(source: &str) -> Option<SourceKind> {
    const LAUNCHES: &[&str] = &["<<<", "LaunchKernel", "LaunchCooperativeKernel"];
    let code = without_comments(source);
    let exports = code.split("extern \"C\"").skip(1);
    let heads: Vec<&str> = exports
        .filter_map(|rest| rest.split(['(', '{', ';']).next())
        .collect();
    let is_for_the_host = |head: &&str| !head.trim().is_empty() && !head.contains("__");
    if text::contains_any(&code, LAUNCHES) || heads.iter().any(is_for_the_host) {
        Some(SourceKind::Library)
    } else if heads.iter().any(|head| head.contains("__global__")) {
        Some(SourceKind::Module)
    } else {
        None
    }
}

fn without_comments(source: &str) -> String {
    let lines = source.lines().filter_map(|line| line.split("//").next());
    let code = Vec::from_iter(lines).join("\n");
    let mut pieces = code.split("/*");
    let first = pieces.next();
    let others = pieces.map(|it| it.split_once("*/").map_or(it, |(_, rest)| rest));
    Vec::from_iter(first.into_iter().chain(others)).join(" ")
}

/// `_ZN2ns1fEi` is `f`.
fn unqualified_name(symbol: &str) -> String {
    let name = demangle(symbol, &DemangleOptions::new().no_params().no_return_type());
    name.rsplit("::").next().unwrap_or_default().to_owned()
}
