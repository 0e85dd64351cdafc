//! Precompiled headers: the commands that parse the toolchain's headers once for many jobs.

mod eligible;
pub mod prelude;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::clang;
use crate::job::{
    Command, Compiler, Header, KeyScope, PchBuilder, Prelude, Recipe, Roots, Step, StepOutput,
    Summary,
};
use crate::support::hash::Hash;

/// The header that clang includes before every HIP source.
const WRAPPER: &str = "__clang_hip_runtime_wrapper.h";

pub(super) struct ClangPch {
    /// A job's command, up to its forced includes and its source.
    command: Command,
    compiler: Arc<Compiler>,
    roots: Roots,
    named_files: Vec<PathBuf>,
    package: PathBuf,
}

/// Summarises a source, and finds the headers at its start that can be precompiled.
pub fn summarise(text: &[u8], roots: &Roots, package: &Path) -> Summary {
    Summary {
        headers: eligible::headers(text, roots, package),
        ..clang::summarise(text, roots, package)
    }
}

impl ClangPch {
    pub fn new(command: Command, like: &Recipe, package: &Path) -> Self {
        Self {
            command,
            compiler: like.compiler.clone(),
            roots: like.roots.clone(),
            named_files: like.named_files.clone(),
            package: package.to_owned(),
        }
    }

    fn empty_recipe(&self) -> Recipe {
        Recipe {
            // A PCH and a prelude record where their inputs lie, so no other checkout can use them.
            salt: format!("{:?} {:?}", self.compiler.roots, self.package),
            named_files: self.named_files.clone(),
            ..Recipe::new(&self.compiler, self.roots.clone())
        }
    }
}

impl PchBuilder for ClangPch {
    fn group(&self) -> Hash {
        Hash::of(&self.command.key(&self.roots, KeyScope::Everything))
    }

    fn source(&self, headers: &[Header]) -> String {
        let mut text = String::new();
        for name in headers.iter().filter_map(|header| header.name.as_ref()) {
            text += &format!("#include <{name}>\n");
        }
        text + "\n"
    }

    fn recipe(&self, source: &Path) -> Recipe {
        const PCH: &str = "headers.pch";
        let command = self.command.clone().arg(source.display().to_string());
        let mut recipe = self.empty_recipe();
        recipe.scans = vec![clang::scan(command.clone(), Vec::new())];
        let command = command
            .arg("-S")
            .forward("-Xclang", ["-emit-pch", "-fno-pch-timestamp"])
            .args(["-fpch-instantiate-templates", "-Qunused-arguments"])
            .output(PCH);
        recipe.steps = vec![Step::compile(command, StepOutput::file(PCH))];
        recipe
    }

    fn flag(&self) -> &'static str {
        "-include-pch"
    }

    fn prelude(&self) -> Prelude {
        prelude::new(
            self.command.clone(),
            self.empty_recipe(),
            self.package.clone(),
        )
    }
}
