//! Writes the file of bindings. It names no target, compiler or path, so it is the same on every
//! machine.

mod items;

use std::collections::BTreeMap;

use self::items::Items;
use super::merge::{Merged, reachable};
use super::names::{RustNames, escaped, is_keyword};
use super::{COMMAND, Compiled, CompiledImage, Constants, module_identifier};
use crate::signature::{Definition, Renamed, Type};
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

/// Macros in the file bind these, which a constant of the same name would prevent.
const VARIABLES_IN_MACROS: &[&str] = &["bytes", "f", "other", "None", "Some"];

pub fn write(modules: &[Compiled], reporter: &mut dyn Reporter) -> Result<String> {
    let mut code = format!("// `{COMMAND}` writes this file, and every build checks it.\n");
    let shared = agreed_constants(modules.iter().flat_map(|module| &module.images));
    for item in constants(&shared, CONSTANT_ATTRIBUTES) {
        code += &format!("\n{item}");
    }
    let mut owners = BTreeMap::new();
    let mut first_homes = BTreeMap::new();
    for compiled in modules {
        let module = &compiled.module;
        let name = escaped(&module_identifier(module));
        if let Some(rival) = owners.insert(name.clone(), module) {
            let message = format!("the modules `{rival}` and `{module}` would both be `{name}`");
            return Err(Error::input(message).help("rename one"));
        }
        if compiled.images.is_empty() {
            continue;
        }
        let mut own = agreed_constants(compiled.images.iter());
        own.retain(|name, _| !shared.contains_key(name));
        let mut items = vec![IMPORTS.to_owned()];
        items.extend(constants(&own, ""));
        items.extend(types_and_kernels(
            compiled,
            &name,
            &mut first_homes,
            reporter,
        )?);
        code += &format!(
            "\n/// The kernels of `{}`.\n{MODULE_ATTRIBUTES}pub mod {name} {{\n{}}}\n",
            module.escape_debug(),
            indented(&items.join("\n"))
        );
    }
    Ok(code)
}

/// `first_homes` has the Rust module in which each type was first written, by its name and by the
/// code of all that it leads to. A struct from a shared header is then one type everywhere.
fn types_and_kernels(
    compiled: &Compiled,
    rust_module: &str,
    first_homes: &mut BTreeMap<(String, Vec<String>), String>,
    reporter: &mut dyn Reporter,
) -> Result<Vec<String>> {
    let module = &compiled.module;
    let Merged {
        kernels,
        mut types,
        left_out,
        undefined,
        renamed,
    } = Merged::new(compiled)?;
    for name in left_out {
        reporter.warn(format!(
            "in `{module}`, `{name}` is not bound: it is in an anonymous namespace"
        ));
    }
    for key in undefined {
        let result = match types.0.get(&key) {
            Some(Definition::Incomplete(_)) => "has no size or fields",
            _ => "is not checked for every target",
        };
        reporter.warn(format!(
            "in `{module}`, `{key}` {result}: a compiler does not define it"
        ));
    }
    items::hide_what_rust_cannot_lay_out(&mut types);
    let names = RustNames::new(module, types.0.keys(), kernels.keys(), reporter)?;
    let writer = Items {
        types: &types,
        names: &names.types,
    };
    let mut items = Vec::new();
    for (key, definition) in &types.0 {
        let name = &names.types[key];
        let root = Type::Named(key.clone());
        let closure = reachable([&root].into_iter(), &types);
        let closure = closure.iter().map(|key| writer.definition(key)).collect();
        let home = first_homes.entry((name.clone(), closure));
        let home = home.or_insert_with(|| rust_module.to_owned());
        if home != rust_module {
            items.push(format!("pub use super::{home}::{name};\n"));
            continue;
        }
        if let Definition::Opaque(layout, obstacle, _) = definition {
            reporter.warn(format!(
                "in `{module}`, `{key}` is bound as {} opaque bytes: {obstacle}",
                layout.size
            ));
        }
        items.push(writer.definition(key));
    }
    for Renamed { known, seen } in renamed {
        items.push(format!(
            "// Some targets call `{known}` by the name `{seen}`.\n"
        ));
    }
    for (key, kernel) in &kernels {
        let is_everywhere = kernel.targets.len() == compiled.images.len();
        items.push(writer.kernel(&names.kernels[key], module, kernel, is_everywhere));
    }
    Ok(items)
}

fn agreed_constants<'a>(mut images: impl Iterator<Item = &'a CompiledImage>) -> Constants {
    let mut agreed = images
        .next()
        .map(|first| first.constants.clone())
        .unwrap_or_default();
    for image in images {
        agreed.retain(|name, constant| image.constants.get(name) == Some(constant));
    }
    agreed.retain(|name, _| !is_keyword(name) && !VARIABLES_IN_MACROS.contains(&name.as_str()));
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
