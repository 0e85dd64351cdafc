//! Records where a script found its programs, so that the subcommand can check whether they have
//! changed. Cargo is not told to watch `PATH`, since that differs from shell to shell.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use gpu_bundle::Backend;
use serde::{Deserialize, Serialize};

use crate::manifest::ToolchainPins;
use crate::pipeline::PlannedPackage;
use crate::support::env::FoundPrograms;
use crate::toolchain::{Selected, hip};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Programs {
    /// The GPU compilers that were tried, in order.
    compilers: BTreeMap<Backend, Vec<PathBuf>>,
    /// The optional backends that had no compiler.
    missing: Vec<Backend>,
    pins: ToolchainPins,
    /// Other programs that were looked up on `PATH`, such as host compilers and archivers.
    on_path: FoundPrograms,
    /// The parts of clang that `LD_LIBRARY_PATH` could replace.
    llvm_libraries: Vec<PathBuf>,
}

impl Programs {
    pub fn new(toolchains: &[Rc<Selected>], package: &PlannedPackage<'_>) -> Self {
        let tried = |selected: &Rc<Selected>| {
            (
                selected.toolchain.compiler().backend,
                selected.tried_programs(),
            )
        };
        Self {
            compilers: toolchains.iter().map(tried).collect(),
            missing: package.missing_backends.clone(),
            pins: package.manifest.toolchains.clone(),
            on_path: package.config.env.found_programs(),
            llvm_libraries: hip::llvm_libraries_on_loader_path(package.config.env),
        }
    }

    /// Describes the first program that `env` would now find in a different place.
    #[cfg(feature = "cli")]
    pub fn first_changed(&self, env: &crate::support::env::Env) -> Option<String> {
        for &backend in Backend::ALL {
            let programs = || -> Vec<PathBuf> {
                let candidates =
                    crate::toolchain::candidates(backend, &self.pins, env).unwrap_or_default();
                candidates.into_iter().map(|each| each.program).collect()
            };
            let has_changed = match self.compilers.get(&backend) {
                Some(tried) => !tried.is_empty() && !programs().starts_with(tried),
                None => self.missing.contains(&backend) && !programs().is_empty(),
            };
            if has_changed {
                return Some(format!("the {} compiler", backend.name().to_uppercase()));
            }
        }
        if self.compilers.contains_key(&Backend::Hip)
            && self.llvm_libraries != hip::llvm_libraries_on_loader_path(env)
        {
            return Some("the LLVM on LD_LIBRARY_PATH".to_owned());
        }
        let mut on_path = self.on_path.iter();
        let (name, _) = on_path.find(|(name, found)| env.find_program(name) != **found)?;
        Some(format!("the `{name}` on PATH"))
    }
}
