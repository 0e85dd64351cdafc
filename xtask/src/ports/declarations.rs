//! Puts a port on generated declarations, and compares those with the crate's own.
//!
//! Each `extern "C"` block of the crate becomes functions of the same signatures that call the
//! generated ones. So neither the crate's other code nor its users change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::cmd;
use quote::ToTokens;
use syn::{FnArg, ForeignItem, ForeignItemFn, Item, ReturnType, Signature};

use super::Bench;
use super::crates::{Declarations, Port};
use crate::run::quietly;
use crate::{find, fresh_folder, write};

const FILE: &str = "src/bindings.rs";

/// What the crates' declarations import. Only the names matter.
const IMPORTED_NAMES: &str = "#![allow(warnings)]
extern crate self as half;
extern crate self as float8;
extern crate self as candle_core;
pub struct f16;
pub struct bf16;
pub struct F8E4M3;
pub mod cuda { pub mod cudarc { pub mod driver { pub mod sys { pub type CUstream = *mut (); } } } }
";

struct Comparison<'a> {
    library: &'a str,
    generated: BTreeMap<String, Signature>,
    count: usize,
    differences: Vec<String>,
}

impl Bench {
    /// With `is_quick` the modules are left out, so that no kernel is compiled.
    pub fn bind(
        &self,
        port: &Port,
        declarations: &Declarations,
        root: &Path,
        is_quick: bool,
    ) -> Result<String> {
        let manifest = root.join("Cargo.toml");
        let table = "[package.metadata.gpu]\n";
        let mut text = fs_err::read_to_string(&manifest)?;
        text = text.replace(table, &format!("{table}bindings = {FILE:?}\n"));
        if let Some(modules) = declarations.modules.filter(|_| is_quick) {
            text += &format!("\n[[package.metadata.gpu.rule]]\nsources = {modules}\nskip = true\n");
        }
        write(&manifest, &text)?;
        let features = declarations.features;
        let args = [
            "bindings",
            "--features",
            features,
            "--arch",
            port.targets[0],
        ];
        quietly(&self.gpu_build(root, &args)?)?;

        let bindings = syn::parse_file(&fs_err::read_to_string(root.join(FILE))?)?;
        let library = declarations.library;
        let generated = foreign_functions(module(&bindings.items, library)?);
        let generated = generated.map(|it| (it.sig.ident.to_string(), it.sig.clone()));
        let mut comparison = Comparison {
            library,
            generated: generated.collect(),
            count: 0,
            differences: Vec::new(),
        };
        let files = find(root, "src/**/*ffi.rs")?;
        let expanded = self.expand(&files, features)?;
        for (number, path) in files.iter().enumerate() {
            let mut file = syn::parse_file(&fs_err::read_to_string(path)?)?;
            comparison.replace(
                &mut file.items,
                module(&expanded, &format!("file{number}"))?,
            )?;
            write(path, &file.into_token_stream().to_string())?;
        }
        let lib = root.join("src/lib.rs");
        write(&lib, &(fs_err::read_to_string(&lib)? + "\nmod bindings;\n"))?;
        comparison.report(declarations.differences)
    }

    /// Has rustc expand the macros that declare many of the functions. Each file becomes a module.
    fn expand(&self, files: &[PathBuf], features: &str) -> Result<Vec<Item>> {
        let root = fresh_folder(&self.root.join("expanded"))?;
        let manifest = "[package]\nname = 'expanded'\nedition = '2021'\n[workspace]\n\
                        [dependencies]\npaste = '1'\n";
        write(&root.join("Cargo.toml"), manifest)?;
        let mut code = IMPORTED_NAMES.to_owned();
        for (number, path) in files.iter().enumerate() {
            code += &format!("#[path = {path:?}] mod file{number};\n");
        }
        write(&root.join("src/lib.rs"), &code)?;
        let cfg = format!("--cfg=feature={features:?}");
        let expand = cmd!("cargo", "rustc", "-q", "--", "-Zunpretty=expanded", cfg);
        let expand = self.in_environment(expand, &root)?;
        let code = expand.env("RUSTC_BOOTSTRAP", "expanded").read()?;
        Ok(syn::parse_file(&code)?.items)
    }
}

impl Comparison<'_> {
    /// `expanded` are the same items, with their macros expanded.
    fn replace(&mut self, items: &mut Vec<Item>, expanded: &[Item]) -> Result<()> {
        items.retain(|item| !matches!(item, Item::ForeignMod(_) | Item::Macro(_)));
        for item in items.iter_mut() {
            if let Item::Mod(inner) = item
                && let Some((_, items)) = &mut inner.content
            {
                self.replace(items, module(expanded, &inner.ident.to_string())?)?;
            }
        }
        for function in foreign_functions(expanded) {
            items.push(syn::parse_str(&self.forwarding(function)?)?);
        }
        Ok(())
    }

    /// The code of a function that has the crate's own signature, and calls the generated one.
    fn forwarding(&mut self, own: &ForeignItemFn) -> Result<String> {
        let name = own.sig.ident.to_string();
        self.count += 1;
        let Some(generated) = self.generated.get(&name) else {
            self.differences
                .push(format!("{name}: no source defines it"));
            return Ok(format!("extern \"C\" {{ {} }}", own.to_token_stream()));
        };
        let [ours, theirs] = [&own.sig, generated].map(parameters);
        ensure!(
            ours.len() == theirs.len(),
            "{name} has {} parameters, and is declared with {}",
            theirs.len(),
            ours.len()
        );
        let mut arguments = Vec::new();
        for ((own_name, own_type), (cpp_name, ty)) in ours.iter().zip(&theirs) {
            if meaning(own_type) != meaning(ty) {
                let difference = format!("{name}: {cpp_name} is {ty}, and declared {own_type}");
                self.differences.push(difference);
            }
            if own_name != cpp_name && theirs.iter().any(|(other, _)| other == own_name) {
                let difference = format!("{name}: {cpp_name} is declared as {own_name}");
                self.differences.push(difference);
            }
            let cast = if own_type == ty { "" } else { " as _" };
            arguments.push(format!("{own_name}{cast}"));
        }
        let [own_result, result] = [&own.sig, generated].map(result);
        if meaning(&own_result) != meaning(&result) {
            let difference = format!("{name}: the result is {result}, and declared {own_result}");
            self.differences.push(difference);
        }
        Ok(format!(
            "#[inline] #[allow(dead_code, non_snake_case)] {} unsafe extern \"C\" {} \
             {{ crate::bindings::{}::{name}({}){} }}",
            own.vis.to_token_stream(),
            own.sig.to_token_stream(),
            self.library,
            arguments.join(", "),
            if own_result == "()" { ";" } else { "" }
        ))
    }

    fn report(mut self, expected: &str) -> Result<String> {
        self.differences.sort();
        let differences = self.differences.join("\n");
        ensure!(
            differences.lines().eq(expected.lines()),
            "its declarations differ otherwise than is on record:\n{differences}"
        );
        Ok(format!(
            "its {} declarations give way to {} generated ones, with these differences:\n{differences}",
            self.count,
            self.generated.len()
        ))
    }
}

fn module<'a>(items: &'a [Item], name: &str) -> Result<&'a [Item]> {
    let found = items.iter().find_map(|item| match item {
        Item::Mod(module) if module.ident == name => Some(&module.content.as_ref()?.1[..]),
        _ => None,
    });
    found.with_context(|| format!("there is no module {name}"))
}

fn foreign_functions(items: &[Item]) -> impl Iterator<Item = &ForeignItemFn> {
    let blocks = items.iter().filter_map(|item| match item {
        Item::ForeignMod(block) => Some(&block.items),
        _ => None,
    });
    blocks.flatten().filter_map(|item| match item {
        ForeignItem::Fn(function) => Some(function),
        _ => None,
    })
}

/// The name and the type of each parameter.
fn parameters(signature: &Signature) -> Vec<(String, String)> {
    let parameter = |argument: &FnArg| match argument {
        FnArg::Typed(it) => Some((spelled(&it.pat), spelled(&it.ty))),
        FnArg::Receiver(_) => None,
    };
    signature.inputs.iter().filter_map(parameter).collect()
}

fn result(signature: &Signature) -> String {
    match &signature.output {
        ReturnType::Type(_, ty) => spelled(ty),
        ReturnType::Default => "()".to_owned(),
    }
}

fn spelled(code: &impl ToTokens) -> String {
    let text = code.to_token_stream().to_string();
    text.replace("* ", "*").replace(" :: ", "::")
}

/// One spelling for the types that stand for the same type of C.
fn meaning(ty: &str) -> String {
    let word = |path| match str::rsplit(path, "::").next().unwrap_or(path) {
        "c_int" => "i32",
        "f16" => "F16",
        "bf16" => "Bf16",
        "CUstream" => "*mut c_void",
        other => other,
    };
    ty.split(' ').map(word).collect::<Vec<_>>().join(" ")
}
