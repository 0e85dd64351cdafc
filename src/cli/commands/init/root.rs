//! What `init` adds to a crate's root: the module that embeds the bundle.

use cargo_metadata::Target;

use super::code::{self, Code};
use super::edit::Edit;
use crate::cli::cargo::Package;
use crate::support::error::{Error, Result};

const MACRO: &str = "include_bundle";
const BY_HAND: &str =
    "add `mod gpu { gpu_bundle::include_bundle!(); }` to the crate's root, and run `init` again";

/// The root file of the package's library or program.
pub struct Root {
    pub edit: Edit,
    pub target: Target,
    /// The text before any item was added.
    pub old_text: String,
    /// The files whose names a new module could clash with or hide.
    scope: Vec<Code>,
}

impl Root {
    /// The root with a module for the bundle, or `None` if the package embeds the bundle already.
    pub fn with_bundle(package: &Package) -> Result<Option<Self>> {
        let chosen = choose(&package.targets);
        let mut root = None;
        for target in &package.targets {
            // A test or an example may embed the bundle, and leave the library without it.
            if chosen.is_some() && !target.is_bin() && !is_library(target) {
                continue;
            }
            match Self::read(target) {
                Ok(None) => return Ok(None),
                other if Some(target) == chosen => root = other?,
                _ => {}
            }
        }
        let mut root = root.ok_or_else(|| {
            Error::input("`init` cannot tell which of the package's crates needs the kernels")
                .help(BY_HAND)
        })?;
        let mut name = "gpu".to_owned();
        while root.has_name(&name) {
            name += "_kernels";
        }
        let module = format!("mod {name} {{\n    gpu_bundle::{MACRO}!();\n}}");
        root.add("The compiled GPU kernels.", &module)?;
        Ok(Some(root))
    }

    /// Returns `None` for a crate that embeds the bundle.
    fn read(target: &Target) -> Result<Option<Self>> {
        let edit = Edit::open(target.src_path.as_ref())?;
        if code::uses(&edit.text, MACRO) {
            return Ok(None);
        }
        let code = Code::parse(&edit.path, &edit.text).map_err(|error| error.help(BY_HAND))?;
        let mut scope = code::below(&edit.path, &code);
        if scope.iter().any(|code| code.uses(MACRO)) {
            return Ok(None);
        }
        if !code.has_glob_import() {
            scope.clear();
        }
        scope.push(code);
        Ok(Some(Self {
            old_text: edit.text.clone(),
            edit,
            target: target.clone(),
            scope,
        }))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.scope.iter().any(|code| code.uses(name))
    }

    /// Adds an item, which a library exports.
    pub fn add(&mut self, summary: &str, item: &str) -> Result<()> {
        let visibility = if self.target.is_bin() { "" } else { "pub " };
        let code = Code::parse(&self.edit.path, &self.edit.text)?;
        self.edit.text = code.with_item(&format!("/// {summary}\n{visibility}{item}\n"));
        Ok(())
    }
}

/// The library, or else `src/main.rs`, or else the only program.
fn choose(targets: &[Target]) -> Option<&Target> {
    let programs: Vec<&Target> = targets.iter().filter(|target| target.is_bin()).collect();
    let is_main =
        |program: &&Target| programs.len() == 1 || program.src_path.ends_with("src/main.rs");
    let library = targets.iter().find(|target| is_library(target));
    library.or_else(|| programs.iter().copied().find(is_main))
}

/// A library of procedural macros does not count, since it can export nothing else.
fn is_library(target: &Target) -> bool {
    target.is_lib()
        || target.is_rlib()
        || target.is_dylib()
        || target.is_cdylib()
        || target.is_staticlib()
}
