//! Compares the file of bindings with a build's kernels. The build may have fewer targets than the
//! file was written for, or others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_bundle::{Backend, Target};

use super::names::{self, CppName};
use super::read::{File, Kernel, Module};
use super::{COMMAND, Compiled, CompiledImage, module_identifier};
use crate::signature::{Definition, Difference, Enums, Renamed, Side, Signatures, compare};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// Sentences, each with the targets that it is true of.
#[derive(Default)]
struct Findings(BTreeMap<String, BTreeSet<Target>>);

/// `path` is relative to the package at `root`, and `modules` are all that it has.
pub fn check(
    root: &Path,
    path: &Path,
    modules: &[Compiled],
    reporter: &mut dyn Reporter,
) -> Result<()> {
    const SHOWN: usize = 10;
    let stale = || {
        Error::check(format!("{} does not match the kernels", path.display()))
            .help(format!("run `{COMMAND}`, with the features of this build"))
    };
    let code =
        fs_err::read_to_string(root.join(path)).map_err(|error| stale().note(error.to_string()))?;
    let file = File::parse(&code)
        .map_err(|line| stale().note(format!("its line {line} has been edited")))?;

    let mut errors = Findings::default();
    let mut warnings = Findings::default();
    let empty = Module::default();
    for compiled in modules {
        let bound = file.modules.get(&module_identifier(&compiled.module));
        let bound = bound.unwrap_or(&empty);
        for image in &compiled.images {
            let unbound = if image.must_be_bound {
                &mut errors
            } else {
                &mut warnings
            };
            unbound.add_unbound_kernels(&compiled.module, bound, image);
            errors.add_differences(&compiled.module, bound, image);
            errors.add_changed_constants(&file, bound, image);
        }
        if compiled.is_authors {
            errors.add_renamed_types(bound, compiled);
            warnings.add_unlisted_members(bound, compiled);
        }
        if compiled.is_complete {
            errors.add_leftovers(bound, compiled);
        }
    }
    for name in file.modules.keys() {
        if modules
            .iter()
            .all(|each| module_identifier(&each.module) != *name)
        {
            errors.add(format!("the module `{name}` is gone"), None);
        }
    }

    for sentence in warnings.sentences().into_iter().take(SHOWN) {
        reporter.warn(sentence);
    }
    let mut notes = errors.sentences();
    if notes.len() > SHOWN {
        let more = notes.split_off(SHOWN).len();
        notes.push(format!("and {more} more"));
    }
    if notes.is_empty() {
        Ok(())
    } else {
        Err(stale().notes(notes))
    }
}

impl Findings {
    fn add(&mut self, sentence: String, target: Option<Target>) {
        self.0.entry(sentence).or_default().extend(target);
    }

    fn sentences(&self) -> Vec<String> {
        let sentence = |(text, targets): (&String, &BTreeSet<Target>)| match targets.len() {
            0 => text.clone(),
            _ => format!("{text} for {}", text::short_list(targets)),
        };
        self.0.iter().map(sentence).collect()
    }

    fn add_unbound_kernels(&mut self, module: &str, bound: &Module, image: &CompiledImage) {
        let backend = image.target.backend();
        let symbols: BTreeSet<&str> = bound
            .kernels
            .iter()
            .map(|kernel| kernel.symbol(backend))
            .collect();
        for symbol in image.signatures.kernels.keys() {
            if !symbols.contains(symbol.as_str()) {
                let sentence = format!("the bindings lack `{symbol}`, which `{module}` has");
                self.add(sentence, Some(image.target));
            }
        }
    }

    fn add_differences(&mut self, module: &str, bound: &Module, image: &CompiledImage) {
        let target = image.target;
        for kernel in &bound.kernels {
            let symbol = kernel.symbol(target.backend());
            let (Some(signature), Some(comparison)) = (
                image.signatures.kernels.get(symbol),
                compare_kernel(kernel, bound, image),
            ) else {
                continue;
            };
            let bounds =
                [&kernel.signature, signature].map(|each| each.max_threads.unwrap_or(u32::MAX));
            let clause = if let Err(found) = comparison {
                format!(
                    "{} {} in the file, and {}",
                    found.subject, found.known, found.seen
                )
            } else if let Some(clause) = changed_name(kernel, symbol, &image.signatures.enums) {
                clause
            } else if bounds[1] < bounds[0] {
                changed_bound(kernel, signature.max_threads)
            } else if kernel.module != format!("{module:?}") {
                format!(
                    "its module is {} in the file, and {module:?}",
                    kernel.module
                )
            } else {
                continue;
            };
            self.add(format!("{}: {clause}", title(kernel)), Some(target));
        }
    }

    /// Two types with the same fields may still mean different things. The file's name is that of
    /// one target, so it is wrong only if no image of this build has it.
    fn add_renamed_types(&mut self, bound: &Module, compiled: &Compiled) {
        for kernel in &bound.kernels {
            let images = compiled.images.iter();
            let comparisons = images.filter_map(|image| compare_kernel(kernel, bound, image)?.ok());
            let unexplained = comparisons.map(|renamed| &renamed - &bound.renamed);
            let fewest = unexplained.min_by_key(BTreeSet::len);
            for Renamed { known, seen } in fewest.unwrap_or_default() {
                let clause = format!("it takes `{known}` in the file, and now `{seen}`");
                self.add(format!("{}: {clause}", title(kernel)), None);
            }
        }
    }

    /// A file that gives only an opaque type's size is right, but cannot show a later change.
    fn add_unlisted_members(&mut self, bound: &Module, compiled: &Compiled) {
        for (name, definition) in &bound.types.0 {
            let has_members = |image: &CompiledImage| {
                let seen = image.signatures.types.0.get(name);
                seen.and_then(Definition::members).is_some()
            };
            if matches!(definition, Definition::Opaque(.., members) if members.is_empty())
                && compiled.images.iter().any(has_members)
            {
                let sentence =
                    format!("the bindings do not list the members of `{name}`; run `{COMMAND}`");
                self.add(sentence, None);
            }
        }
    }

    fn add_changed_constants(&mut self, file: &File, bound: &Module, image: &CompiledImage) {
        for (name, constant) in file.constants.iter().chain(&bound.constants) {
            let now = image.constants.get(name);
            if now != Some(constant) {
                let now = now.map_or("no constant".to_owned(), ToString::to_string);
                let sentence = format!("`{name}` is {constant} in the file, and {now}");
                self.add(sentence, Some(image.target));
            }
        }
    }

    /// Finds what the file has, though no target has it any more.
    fn add_leftovers(&mut self, bound: &Module, compiled: &Compiled) {
        for kernel in &bound.kernels {
            let signatures: Vec<_> = compiled
                .images
                .iter()
                .filter_map(|image| {
                    image
                        .signatures
                        .kernels
                        .get(kernel.symbol(image.target.backend()))
                })
                .collect();
            let least = signatures.iter().filter_map(|each| each.max_threads).min();
            let is_raised = |old: u32| least.is_none_or(|least| least > old);
            if signatures.is_empty() {
                self.add(format!("{} is gone", title(kernel)), None);
            } else if kernel.signature.max_threads.is_some_and(is_raised) {
                self.add(
                    format!("{}: {}", title(kernel), changed_bound(kernel, least)),
                    None,
                );
            }
        }
    }
}

/// Returns `None` if the image lacks the kernel.
fn compare_kernel(
    kernel: &Kernel,
    bound: &Module,
    image: &CompiledImage,
) -> Option<Result<BTreeSet<Renamed>, Difference>> {
    let Signatures {
        kernels,
        types,
        hidden_enums,
        ..
    } = &image.signatures;
    let known = Side {
        signature: &kernel.signature,
        types: &bound.types,
    };
    let signature = kernels.get(kernel.symbol(image.target.backend()))?;
    Some(compare(known, Side { signature, types }, hidden_enums))
}

/// Finds a symbol that stands for another kernel now, since an enum in it has other values.
fn changed_name(kernel: &Kernel, symbol: &str, enums: &Enums) -> Option<String> {
    if enums.is_empty() && kernel.enumerators.is_empty() {
        return None;
    }
    let now = CppName::with_parameters(symbol, enums);
    let mut current = now.enumerators.iter();
    let mut recorded = kernel.enumerators.iter();
    if let Some((name, value)) = recorded.find(|each| current.next() != Some(each)) {
        return Some(format!(
            "its template's `{name}` is {value} in the file, and no longer"
        ));
    }
    let is_named = names::may_be_named(&kernel.name, symbol, enums);
    (!is_named).then(|| format!("its symbol now stands for `{}`", now.text))
}

fn title(kernel: &Kernel) -> String {
    let symbol = kernel.symbol(Backend::Cuda);
    format!("the kernel `{symbol}` (`{}`)", kernel.name)
}

fn changed_bound(kernel: &Kernel, now: Option<u32>) -> String {
    let [before, now] = [kernel.signature.max_threads, now]
        .map(|bound| bound.map_or("none".to_owned(), |threads| threads.to_string()));
    format!("its launch bound is {before} in the file, and {now}")
}
