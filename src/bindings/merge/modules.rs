//! Merges a module's images, and refuses a kernel that they disagree on.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::{Backend, Target};

use super::add_types;
use crate::bindings::names::{self, CppName, SPELLINGS};
use crate::bindings::{CompiledImage, CompiledModule, prototype};
use crate::image::demangle;
use crate::signature::{Comparison, Enums, Renamed, Signature, Type, Types};
use crate::support::error::{Error, Result};

/// All keys are names in C++.
#[derive(Default)]
pub struct MergedModule {
    pub kernels: BTreeMap<String, MergedKernel>,
    pub variables: BTreeMap<String, MergedVariable>,
    pub types: Types,
    /// The kernels in anonymous namespaces.
    pub anonymous: BTreeSet<String>,
    /// The variables that AMD's images hide, since they are static.
    pub static_variables: BTreeSet<String>,
    /// The variables whose type differs between targets.
    pub varying_variables: BTreeSet<String>,
    /// The types that some target's compiler has not described.
    pub undefined: BTreeSet<String>,
    /// The types that some target knows by another name.
    pub renamed: BTreeSet<Renamed>,
}

pub struct MergedKernel {
    /// The name without parameters. An overload's key has those too.
    pub name: CppName,
    /// The symbols differ where a vendor's own type is mangled into them.
    pub symbols: BTreeMap<Backend, String>,
    pub signature: Signature,
    pub targets: Vec<Target>,
}

pub struct MergedVariable {
    pub symbols: BTreeMap<Backend, String>,
    pub ty: Type,
    pub targets: Vec<Target>,
}

impl MergedKernel {
    /// Whether the other vendor's compiler may have this kernel under another key, because the
    /// demangler does not know all of this symbol. `key` is the kernel's own.
    pub fn may_have_a_twin(&self, key: &str) -> bool {
        let is_unknown = |it: &String| demangle(it, &Default::default()).starts_with("_Z");
        let is_plain = key == self.name.text && !key.starts_with("_Z");
        self.symbols.len() == 1 && !is_plain && self.symbols.values().any(is_unknown)
    }
}

impl MergedModule {
    /// The first image that has a type defines it. HIP's come first, and clang describes more.
    pub fn new(module: &CompiledModule) -> Result<Self> {
        let ambiguous = Ambiguous::new(&module.images);
        let mut merged = Self::default();
        for image in &module.images {
            let seen = &image.signatures;
            let in_cpp = |symbol: &String| names::in_cpp(symbol);
            merged.anonymous.extend(seen.anonymous.iter().map(in_cpp));
            let statics = seen.static_variables.iter().map(in_cpp);
            merged.static_variables.extend(statics);
            let undefined = seen.types.0.iter().filter(|(_, it)| it.layout().is_none());
            let undefined = undefined.map(|(key, _)| key.clone());
            merged.undefined.extend(undefined);
            add_types(&mut merged.types, &seen.types);
            for (symbol, signature) in &seen.kernels {
                let name = CppName::new(symbol, &seen.enums);
                let key = ambiguous.key(symbol, &seen.enums);
                let added = merged.add_kernel(key, name, symbol, signature, image);
                added.map_err(|error| {
                    error.note(format!("it is in the module `{}`", module.name))
                })?;
            }
            for (symbol, ty) in &seen.variables {
                merged.add_variable(ambiguous.key(symbol, &seen.enums), symbol, ty, image);
            }
        }
        let varying = &merged.varying_variables;
        merged.variables.retain(|name, _| !varying.contains(name));
        let parameters = merged.kernels.values().flat_map(|it| it.signature.types());
        let variables = merged.variables.values().map(|variable| &variable.ty);
        let used = merged.types.reachable(parameters.chain(variables));
        merged.types.0.retain(|key, _| used.contains(key));
        merged.undefined.retain(|key| used.contains(key));
        Ok(merged)
    }

    fn add_variable(&mut self, name: String, symbol: &str, ty: &Type, image: &CompiledImage) {
        let seen = &image.signatures;
        let variable = self.variables.entry(name.clone());
        let variable = variable.or_insert_with(|| MergedVariable {
            symbols: BTreeMap::new(),
            ty: ty.clone(),
            targets: Vec::new(),
        });
        variable.targets.push(image.target);
        let backend = image.target.backend();
        variable.symbols.insert(backend, symbol.to_owned());
        let comparison = Comparison::on_device(&self.types, &seen.types, &seen.hidden_enums);
        match comparison.values(&name, &variable.ty, ty) {
            Ok(renamed) => self.renamed.extend(renamed),
            Err(_) => drop(self.varying_variables.insert(name)),
        }
    }

    fn add_kernel(
        &mut self,
        key: String,
        name: CppName,
        symbol: &str,
        signature: &Signature,
        image: &CompiledImage,
    ) -> Result<()> {
        let (target, seen) = (image.target, &image.signatures);
        let kernel = self.kernels.entry(key).or_insert_with(|| MergedKernel {
            name,
            symbols: BTreeMap::new(),
            signature: signature.clone(),
            targets: Vec::new(),
        });
        kernel.targets.push(target);
        let known_symbol = kernel
            .symbols
            .entry(target.backend())
            .or_insert_with(|| symbol.to_owned());
        let comparison = Comparison::on_device(&self.types, &seen.types, &seen.hidden_enums);
        let (subject, first, second) = match comparison.kernels(&kernel.signature, signature) {
            Err(found) => (found.subject, found.known, found.seen),
            Ok(_) if known_symbol != symbol => (
                "its symbol is".to_owned(),
                known_symbol.clone(),
                symbol.to_owned(),
            ),
            Ok(renamed) => {
                self.renamed.extend(renamed);
                let bounds = [&kernel.signature, signature].map(|each| each.max_threads);
                kernel.signature.max_threads = bounds.into_iter().flatten().min();
                return Ok(());
            }
        };
        let name = &kernel.name.text;
        let on = |(target, signature): (Target, &Signature)| {
            let prototype = prototype::of_kernel(name, signature);
            format!("for {target} it is `{prototype}`")
        };
        Err(
            Error::check(format!("the kernel `{name}` differs between targets"))
                .notes([(kernel.targets[0], &kernel.signature), (target, signature)].map(on))
                .note(format!(
                    "{subject} {first} in one, and {second} in the other"
                ))
                .help("give it one signature, or give each its own name"),
        )
    }
}

/// For each of [`SPELLINGS`], the names that it gives to several symbols of one image.
struct Ambiguous([BTreeSet<String>; SPELLINGS.len()]);

impl Ambiguous {
    fn new(images: &[CompiledImage]) -> Self {
        Self(SPELLINGS.map(|spell| {
            let mut ambiguous = BTreeSet::new();
            for all in images.iter().map(|image| &image.signatures) {
                let mut seen = BTreeSet::new();
                for symbol in all.kernels.keys().chain(all.variables.keys()) {
                    ambiguous.extend(seen.replace(spell(symbol, &all.enums)));
                }
            }
            ambiguous
        }))
    }

    /// The first spelling that no other symbol has.
    fn key(&self, symbol: &str, enums: &Enums) -> String {
        let mut names = SPELLINGS.iter().zip(&self.0);
        let own = names.find_map(|(spell, ambiguous)| {
            Some(spell(symbol, enums)).filter(|name| !ambiguous.contains(name))
        });
        own.unwrap_or_else(|| symbol.to_owned())
    }
}
