//! Makes one interface of a module's images, and refuses a kernel that they disagree on.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::{Backend, Target};

use super::names::{self, CppName};
use super::{Compiled, CompiledImage};
use crate::signature::{Definition, Renamed, Side, Signature, Signatures, Type, Types, compare};
use crate::support::error::{Error, Result};
use crate::support::text;

/// Its kernels and types are keyed by their names in C++.
#[derive(Default)]
pub struct Merged {
    pub kernels: BTreeMap<String, Kernel>,
    pub types: Types,
    /// The kernels in anonymous namespaces.
    pub left_out: BTreeSet<String>,
    /// The types that some target's compiler has not described.
    pub undefined: BTreeSet<String>,
    /// The types that some target knows by another name.
    pub renamed: BTreeSet<Renamed>,
}

pub struct Kernel {
    /// An overload's key has its parameters too, and this does not.
    pub name: CppName,
    /// They differ where a vendor's own type is mangled into them.
    pub symbols: BTreeMap<Backend, String>,
    pub signature: Signature,
    pub targets: Vec<Target>,
}

impl Merged {
    /// HIP's images come first, and so its compiler, which tells more, has the first word.
    pub fn new(compiled: &Compiled) -> Result<Self> {
        let overloaded = overloaded_names(&compiled.images);
        let mut merged = Self::default();
        for image in &compiled.images {
            let Signatures {
                kernels,
                types,
                anonymous,
                enums,
                ..
            } = &image.signatures;
            merged
                .left_out
                .extend(anonymous.iter().map(|symbol| names::in_cpp(symbol)));
            merged.add_types(types);
            for (symbol, signature) in kernels {
                let name = CppName::new(symbol, enums);
                let mut key = name.text.clone();
                if overloaded.contains(&key) && symbol.starts_with("_Z") {
                    key = CppName::with_parameters(symbol, enums).text;
                }
                let added = merged.add(key, name, symbol, signature, image);
                added.map_err(|error| {
                    error.note(format!("it is in the module `{}`", compiled.module))
                })?;
            }
        }
        let parameters = merged
            .kernels
            .values()
            .flat_map(|kernel| &kernel.signature.parameters);
        let used = reachable(parameters.map(|parameter| &parameter.ty), &merged.types);
        merged.types.0.retain(|key, _| used.contains(key));
        merged.undefined.retain(|key| used.contains(key));
        Ok(merged)
    }

    fn add_types(&mut self, types: &Types) {
        for (key, definition) in &types.0 {
            if definition.layout().is_none() {
                self.undefined.insert(key.clone());
            }
            let detail = |each: &Definition| (each.layout().is_some(), each.members().is_some());
            let is_better =
                |known: &Definition| known.layout().is_none() && detail(known) < detail(definition);
            if self.types.0.get(key).is_none_or(is_better) {
                self.types.0.insert(key.clone(), definition.clone());
            }
        }
    }

    fn add(
        &mut self,
        key: String,
        name: CppName,
        symbol: &str,
        signature: &Signature,
        image: &CompiledImage,
    ) -> Result<()> {
        let target = image.target;
        let Signatures {
            types,
            hidden_enums,
            ..
        } = &image.signatures;
        let seen = Side { signature, types };
        let kernel = self.kernels.entry(key).or_insert_with(|| Kernel {
            name,
            symbols: BTreeMap::new(),
            signature: seen.signature.clone(),
            targets: Vec::new(),
        });
        kernel.targets.push(target);
        let known_symbol = kernel
            .symbols
            .entry(target.backend())
            .or_insert_with(|| symbol.to_owned());
        let known = Side {
            signature: &kernel.signature,
            types: &self.types,
        };
        let (subject, first, second) = match compare(known, seen, hidden_enums) {
            Err(found) => (found.subject, found.known, found.seen),
            Ok(_) if known_symbol != symbol => (
                "its symbol is".to_owned(),
                known_symbol.clone(),
                symbol.to_owned(),
            ),
            Ok(renamed) => {
                self.renamed.extend(renamed);
                let bounds = [&kernel.signature, seen.signature].map(|each| each.max_threads);
                kernel.signature.max_threads = bounds.into_iter().flatten().min();
                return Ok(());
            }
        };
        let name = &kernel.name.text;
        let earlier = kernel.targets[0];
        Err(
            Error::check(format!("the kernel `{name}` differs between targets"))
                .note(format!(
                    "for {earlier} it is `{}`",
                    prototype(name, known.signature)
                ))
                .note(format!(
                    "for {target} it is `{}`",
                    prototype(name, seen.signature)
                ))
                .note(format!(
                    "{subject} {first} in one, and {second} in the other"
                ))
                .help("give it one signature, or give each its own name"),
        )
    }
}

fn overloaded_names(images: &[CompiledImage]) -> BTreeSet<String> {
    let mut overloaded = BTreeSet::new();
    for image in images {
        let mut seen = BTreeSet::new();
        let Signatures { kernels, enums, .. } = &image.signatures;
        for symbol in kernels.keys() {
            overloaded.extend(seen.replace(CppName::new(symbol, enums).text));
        }
    }
    overloaded
}

/// The keys of all the named types that some types lead to.
pub fn reachable<'a>(roots: impl Iterator<Item = &'a Type>, types: &'a Types) -> BTreeSet<String> {
    let mut pending: Vec<&Type> = roots.collect();
    let mut keys = BTreeSet::new();
    while let Some(ty) = pending.pop() {
        if let Type::Named(key) = ty.innermost()
            && keys.insert(key.clone())
            && let Some(definition) = types.0.get(key)
        {
            pending.extend(definition.member_types());
        }
    }
    keys
}

/// A kernel as C++ declares it, with its typedefs looked through.
pub fn prototype(name: &str, signature: &Signature) -> String {
    let parameters = signature.parameters.iter();
    let parameters = parameters.map(|each| declaration(&each.ty, false, format!(" {}", each.name)));
    format!("__global__ void {name}({})", text::list(parameters))
}

/// `declarator` is all that stands to the right of the type.
fn declaration(ty: &Type, is_const: bool, declarator: String) -> String {
    let [before, after] = if is_const {
        ["const ", " const"]
    } else {
        ["", ""]
    };
    match ty {
        Type::Void => format!("{before}void{declarator}"),
        Type::Scalar { spelling: name, .. } | Type::Named(name) => {
            format!("{before}{name}{declarator}")
        }
        Type::Pointer { is_const, to } => {
            declaration(to, *is_const, format!("*{after}{declarator}"))
        }
        Type::Array { of, length } if declarator.starts_with('*') => {
            declaration(of, is_const, format!(" ({declarator})[{length}]"))
        }
        Type::Array { of, length } => declaration(of, is_const, format!("{declarator}[{length}]")),
    }
}
