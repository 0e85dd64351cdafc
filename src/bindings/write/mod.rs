//! Writes the file of bindings. The file names no target, compiler or path, so it is the same on
//! every machine.

mod generics;
mod items;
mod libraries;
mod names;
mod scope;
mod shape;

use std::collections::{BTreeMap, BTreeSet};

use self::generics::{Generics, Role};
use self::names::{LOCAL_NAMES, escaped};
use self::scope::{Homes, Scope};
use super::check::check_fallbacks;
use super::merge::{MergedLibrary, MergedModule};
use super::names::is_keyword;
use super::{COMMAND, CompiledImage, CompiledModule, Constants, Interfaces, module_identifier};
use crate::signature::{Definition, Renamed, Style};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

/// The names are those of C++, and a program may use few of them. Rustfmt must leave the lines as
/// they are whatever its settings, since builds read them.
const MODULE_ATTRIBUTES: &str = "\
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
";

const CONSTANT_ATTRIBUTES: &str = "\
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic)]
#[rustfmt::skip]
";

const IMPORTS: &str = "\
use core::ffi::{CStr, c_void};
use core::mem::offset_of;

use gpu_bundle::{In, Kernel, Out, float, plain};
";

pub fn write(interfaces: &Interfaces, reporter: &mut dyn Reporter) -> Result<String> {
    check_module_names(interfaces)?;
    let mut homes = Homes::default();
    let mut modules = Vec::new();
    for module in interfaces.modules.iter().filter(|it| !it.images.is_empty()) {
        let mut merged = MergedModule::new(module)?;
        warn_of_gaps(module, &merged, reporter);
        let types = std::mem::take(&mut merged.types);
        let name = module_identifier(&module.name);
        let kernels = merged.kernels.keys();
        let mut scope = Scope::new(&module.name, &name, Style::Kernel, types, kernels, reporter)?;
        scope.share_types(&mut homes);
        modules.push((module, merged, scope));
    }
    let generics = Generics::new(modules.iter().map(|(_, merged, scope)| (scope, merged)));

    let mut code = format!("// `{COMMAND}` writes this file, and every build checks it.\n");
    let shared = agreed_constants(interfaces.modules.iter().flat_map(|module| &module.images));
    for item in constants(&shared, CONSTANT_ATTRIBUTES) {
        code += &format!("\n{item}");
    }
    for (module, merged, scope) in &modules {
        let mut own = agreed_constants(module.images.iter());
        own.retain(|name, _| !shared.contains_key(name));
        let mut items = vec![IMPORTS.to_owned()];
        items.extend(constants(&own, ""));
        items.extend(generics.items(scope));
        items.extend(scope.type_items(&generics, reporter));
        items.extend(other_names(&merged.renamed));
        let taken = own.into_keys().chain(scope.names.all().cloned()).collect();
        items.extend(variables(module, merged, scope, taken, reporter));
        for (key, kernel) in &merged.kernels {
            let is_everywhere = kernel.targets.len() == module.images.len();
            let generic = generics.instance(scope, Role::Kernel, key);
            let (name, writer) = (&scope.names.kernels[key], scope.items());
            let generic = generic.as_deref();
            items.push(writer.kernel(name, &module.name, kernel, is_everywhere, generic));
        }
        let title = format!("The kernels of `{}`.", module.name.escape_debug());
        code += &rust_module(&title, "", scope, &items);
    }

    let mut stubs = libraries::Stubs::default();
    for library in &interfaces.libraries {
        let title = &library.name;
        if library.sources.is_empty() {
            reporter.warn(format!(
                "the bindings will lack the library `{title}`, which this build leaves out"
            ));
            continue;
        }
        check_fallbacks(library)?;
        let mut merged = MergedLibrary::new(library)?;
        let types = std::mem::take(&mut merged.types);
        let (name, kernels) = (interfaces.library_identifier(library), [].into_iter());
        let mut scope = Scope::new(title, &name, Style::Library, types, kernels, reporter)?;
        scope.share_types(&mut homes);
        code += &libraries::module(library, &merged, &scope, reporter);
        stubs.add(title, merged.functions.keys());
    }
    Ok(code + &stubs.code())
}

fn check_module_names(interfaces: &Interfaces) -> Result<()> {
    let modules = interfaces.modules.iter();
    let modules = modules.map(|module| (module_identifier(&module.name), &module.name));
    let libraries = interfaces.libraries.iter();
    let libraries = libraries.map(|it| (interfaces.library_identifier(it), &it.name));
    let mut owners = BTreeMap::new();
    for (name, owner) in modules.chain(libraries) {
        let name = escaped(&name);
        if let Some(rival) = owners.insert(name.clone(), owner) {
            let message = format!("the modules `{rival}` and `{owner}` would both be `{name}`");
            return Err(Error::input(message).help("rename one"));
        }
    }
    Ok(())
}

fn warn_of_gaps(module: &CompiledModule, merged: &MergedModule, reporter: &mut dyn Reporter) {
    let backends: BTreeSet<_> = module.images.iter().map(|it| it.target.backend()).collect();
    let module = &module.name;
    if merged.kernels.is_empty() && merged.anonymous.is_empty() && merged.variables.is_empty() {
        reporter.warn(format!(
            "`{module}` has no kernel to bind; a template becomes a kernel only if the source \
             instantiates it"
        ));
    }
    let mut warn =
        |name: &str, text: &str| reporter.warn(format!("in `{module}`, `{name}` {text}"));
    for (key, kernel) in &merged.kernels {
        if backends.len() > 1 && kernel.may_have_a_twin(key) {
            warn(key, UNMATCHED);
        }
    }
    for name in &merged.anonymous {
        warn(name, "is not bound: it is in an anonymous namespace");
    }
    for name in &merged.static_variables {
        warn(
            name,
            "is static, so a program cannot reach it on AMD's GPUs",
        );
    }
    for name in &merged.varying_variables {
        warn(name, &format!("is not bound: {TYPE_VARIES}"));
    }
    for key in &merged.undefined {
        let result = match merged.types.0.get(key) {
            Some(Definition::Incomplete(_)) => "has no size or fields",
            _ => "is not checked for every target",
        };
        warn(
            key,
            &format!("{result}, since a compiler gives no definition of it"),
        );
    }
}

const UNMATCHED: &str = "is bound for one vendor only: its mangled name cannot be matched with the other vendor's, \
     which gets a struct of its own";
const TYPE_VARIES: &str = "its type differs between targets";

fn variables(
    module: &CompiledModule,
    merged: &MergedModule,
    scope: &Scope,
    taken: BTreeSet<String>,
    reporter: &mut dyn Reporter,
) -> Vec<String> {
    let title = &module.name;
    let names = names::of_variables(title, merged.variables.keys(), taken, reporter);
    let varying = merged.varying_variables.iter();
    let mut items: Vec<String> = varying.map(|it| left_out(it, TYPE_VARIES)).collect();
    for (key, variable) in &merged.variables {
        let is_everywhere = variable.targets.len() == module.images.len();
        let writer = scope.items();
        items.push(writer.variable(key, &names[key], title, variable, is_everywhere));
    }
    items
}

/// A comment for an item that is not bound. Builds read it, and then do not ask for the item.
fn left_out(name: &str, why: &str) -> String {
    format!("// `{name}` is not bound: {why}.\n")
}

/// A comment for each type with two names. Builds read it, and then accept either name.
fn other_names(renamed: &BTreeSet<Renamed>) -> impl Iterator<Item = String> {
    renamed.iter().map(|Renamed { known, seen }| {
        format!("// Some targets call `{known}` by the name `{seen}`.\n")
    })
}

fn rust_module(title: &str, attributes: &str, scope: &Scope, items: &[String]) -> String {
    format!(
        "\n/// {title}\n{attributes}{MODULE_ATTRIBUTES}pub mod {} {{\n{}}}\n",
        scope.name,
        indented(&items.join("\n"))
    )
}

fn agreed_constants<'a>(mut images: impl Iterator<Item = &'a CompiledImage>) -> Constants {
    let mut agreed = images
        .next()
        .map(|first| first.constants.clone())
        .unwrap_or_default();
    for image in images {
        agreed.retain(|name, constant| image.constants.get(name) == Some(constant));
    }
    agreed.retain(|name, _| !is_keyword(name) && !LOCAL_NAMES.contains(&name.as_str()));
    agreed
}

fn constants(constants: &Constants, attributes: &str) -> Vec<String> {
    let mut items = Vec::new();
    for (name, constant) in constants {
        items.push(format!(
            "/// From the manifest's `defines`.\n{attributes}pub const {name}: {} = {};\n",
            constant.ty.in_rust(),
            constant.literal
        ));
    }
    items
}

fn indented(code: &str) -> String {
    let indent = |line: &str| match line {
        "" => "\n".to_owned(),
        _ => format!("    {line}\n"),
    };
    code.lines().map(indent).collect()
}
