//! Compares a module's kernels, variables and constants with their bindings.

use std::collections::BTreeSet;

use gpu_bundle::Backend;

use super::{Mismatches, Sentences, in_the_file};
use crate::bindings::names::{self, CppName};
use crate::bindings::read::{BindingsFile, BoundKernel, BoundModule, BoundVariable};
use crate::bindings::{COMMAND, CompiledImage, CompiledModule};
use crate::signature::{Comparison, Definition, Enums, Verdict};

pub fn compare(
    file: &BindingsFile,
    bound: &BoundModule,
    module: &CompiledModule,
    is_authors: bool,
    mismatches: &mut Mismatches,
) {
    for image in &module.images {
        let unbound = mismatches.errors_if(image.must_be_bound);
        unbound.add_unbound_kernels(&module.name, bound, image);
        let errors = &mut mismatches.errors;
        errors.add_changed_kernels(&module.name, bound, image);
        errors.add_changed_variables(bound, image);
        errors.add_changed_constants(file, bound, image);
    }
    if is_authors {
        let images = || module.images.iter();
        for kernel in &bound.kernels {
            let verdicts = images().filter_map(|image| compare_kernel(kernel, bound, image));
            mismatches.add_renamed_types(&title(kernel), bound, verdicts);
        }
        for variable in &bound.variables {
            let verdicts = images().filter_map(|image| compare_variable(variable, bound, image));
            mismatches.add_renamed_types(&variable_title(variable), bound, verdicts);
        }
        mismatches.warnings.add_unlisted_members(bound, module);
        mismatches.warnings.add_unbound_variables(bound, module);
    }
    if module.is_complete {
        mismatches.errors.add_leftovers(bound, module);
    }
}

impl Sentences {
    fn add_unbound_kernels(&mut self, module: &str, bound: &BoundModule, image: &CompiledImage) {
        let backend = image.target.backend();
        let kernels = bound.kernels.iter();
        let symbols: BTreeSet<&str> = kernels.map(|kernel| kernel.symbols.of(backend)).collect();
        for symbol in image.signatures.kernels.keys() {
            if !symbols.contains(symbol.as_str()) {
                let sentence =
                    format!("the bindings lack the kernel `{symbol}` of the module `{module}`");
                self.add(sentence, Some(image.target));
            }
        }
    }

    /// Many variables are private to their kernels, so a file that lacks one is still of use.
    fn add_unbound_variables(&mut self, bound: &BoundModule, module: &CompiledModule) {
        for image in &module.images {
            let backend = image.target.backend();
            for symbol in image.signatures.variables.keys() {
                let name = CppName::new(symbol, &image.signatures.enums).text;
                let mut variables = bound.variables.iter();
                if variables.all(|variable| variable.symbols.of(backend) != symbol)
                    && !bound.left_out.contains(&name)
                {
                    let module = &module.name;
                    let sentence = format!(
                        "the bindings lack the variable `{name}` of `{module}`; run `{COMMAND}`"
                    );
                    self.add(sentence, None);
                }
            }
        }
    }

    fn add_changed_variables(&mut self, bound: &BoundModule, image: &CompiledImage) {
        for variable in &bound.variables {
            if let Some(Err(difference)) = compare_variable(variable, bound, image) {
                let sentence =
                    format!("{}: {}", variable_title(variable), in_the_file(&difference));
                self.add(sentence, Some(image.target));
            }
        }
    }

    fn add_changed_kernels(&mut self, module: &str, bound: &BoundModule, image: &CompiledImage) {
        let target = image.target;
        for kernel in &bound.kernels {
            let symbol = kernel.symbols.of(target.backend());
            let (Some(signature), Some(comparison)) = (
                image.signatures.kernels.get(symbol),
                compare_kernel(kernel, bound, image),
            ) else {
                continue;
            };
            let bounds =
                [&kernel.signature, signature].map(|each| each.max_threads.unwrap_or(u32::MAX));
            let clause = if let Err(found) = comparison {
                in_the_file(&found)
            } else if let Some(clause) = changed_name(kernel, symbol, &image.signatures.enums) {
                clause
            } else if bounds[1] < bounds[0] {
                changed_bound(kernel, signature.max_threads)
            } else if kernel.module != format!("{module:?}") {
                format!(
                    "its module is {} in the bindings, but now {module:?}",
                    kernel.module
                )
            } else {
                continue;
            };
            self.add(format!("{}: {clause}", title(kernel)), Some(target));
        }
    }

    /// A file that gives only an opaque type's size is right, but cannot show a later change.
    fn add_unlisted_members(&mut self, bound: &BoundModule, module: &CompiledModule) {
        for (name, definition) in &bound.types.0 {
            let has_members = |image: &CompiledImage| {
                let seen = image.signatures.types.0.get(name);
                seen.and_then(Definition::members).is_some()
            };
            if matches!(definition, Definition::Opaque(.., members) if members.is_empty())
                && module.images.iter().any(has_members)
            {
                let sentence =
                    format!("the bindings do not list the members of `{name}`; run `{COMMAND}`");
                self.add(sentence, None);
            }
        }
    }

    fn add_changed_constants(
        &mut self,
        file: &BindingsFile,
        bound: &BoundModule,
        image: &CompiledImage,
    ) {
        for (name, constant) in file.constants.iter().chain(&bound.constants) {
            let now = image.constants.get(name);
            if now != Some(constant) {
                let now = now.map_or("no constant".to_owned(), ToString::to_string);
                let sentence = format!("`{name}` is {constant} in the bindings, but now {now}");
                self.add(sentence, Some(image.target));
            }
        }
    }

    /// Finds what the file has, though no target has it any more.
    fn add_leftovers(&mut self, bound: &BoundModule, module: &CompiledModule) {
        for variable in &bound.variables {
            let mut images = module.images.iter();
            if images.all(|image| compare_variable(variable, bound, image).is_none()) {
                self.add(format!("{} is gone", variable_title(variable)), None);
            }
        }
        for kernel in &bound.kernels {
            let signatures: Vec<_> = module
                .images
                .iter()
                .filter_map(|image| {
                    image
                        .signatures
                        .kernels
                        .get(kernel.symbols.of(image.target.backend()))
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

fn comparison<'a>(bound: &'a BoundModule, image: &'a CompiledImage) -> Comparison<'a> {
    let seen = &image.signatures;
    Comparison::on_device(&bound.types, &seen.types, &seen.hidden_enums)
}

/// Returns `None` if the image lacks the kernel.
fn compare_kernel(
    kernel: &BoundKernel,
    bound: &BoundModule,
    image: &CompiledImage,
) -> Option<Verdict> {
    let symbol = kernel.symbols.of(image.target.backend());
    let seen = image.signatures.kernels.get(symbol)?;
    Some(comparison(bound, image).kernels(&kernel.signature, seen))
}

/// Returns `None` if the image lacks the variable.
fn compare_variable(
    variable: &BoundVariable,
    bound: &BoundModule,
    image: &CompiledImage,
) -> Option<Verdict> {
    let symbol = variable.symbols.of(image.target.backend());
    let seen = image.signatures.variables.get(symbol)?;
    Some(comparison(bound, image).values(&names::in_cpp(symbol), &variable.ty, seen))
}

fn variable_title(variable: &BoundVariable) -> String {
    let name = names::in_cpp(variable.symbols.of(Backend::Cuda));
    format!("the variable `{name}` (`{}`)", variable.name)
}

/// Finds a symbol that stands for another kernel now, since an enum in it has other values.
fn changed_name(kernel: &BoundKernel, symbol: &str, enums: &Enums) -> Option<String> {
    if enums.is_empty() && kernel.enumerators.is_empty() {
        return None;
    }
    let now = CppName::with_parameters(symbol, enums);
    let mut current = now.enumerators.iter();
    let mut recorded = kernel.enumerators.iter();
    if let Some((name, value)) = recorded.find(|each| current.next() != Some(each)) {
        return Some(format!(
            "its template argument `{name}` is {value} in the bindings, but has changed"
        ));
    }
    let is_named = names::may_be_named(&kernel.name, symbol, enums);
    (!is_named).then(|| format!("its symbol now stands for `{}`", now.text))
}

fn title(kernel: &BoundKernel) -> String {
    let symbol = kernel.symbols.of(Backend::Cuda);
    format!("the kernel `{symbol}` (`{}`)", kernel.name)
}

fn changed_bound(kernel: &BoundKernel, now: Option<u32>) -> String {
    let [before, now] = [kernel.signature.max_threads, now]
        .map(|bound| bound.map_or("none".to_owned(), |threads| threads.to_string()));
    format!("its launch bound is {before} in the bindings, but now {now}")
}
