//! Records where a script found its programs, so that the subcommand can check whether they have
//! changed. Cargo is not told to watch `PATH`, since that differs from shell to shell.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use gpu_bundle::Backend;
use serde::{Deserialize, Serialize};

use crate::manifest::ToolchainPins;
use crate::pipeline::PlannedPackage;
use crate::support::env::{Env, FoundPrograms};
use crate::toolchain::{self, Selected, hip};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Programs {
    /// The GPU compilers that were tried, in order.
    compilers: BTreeMap<Backend, Vec<PathBuf>>,
    /// For each backend that lost a target for want of a compiler, the compilers that there were.
    insufficient: BTreeMap<Backend, Vec<PathBuf>>,
    pins: ToolchainPins,
    /// Other programs that were looked up on `PATH`, such as host compilers and archivers.
    on_path: FoundPrograms,
    /// The parts of clang that `LD_LIBRARY_PATH` could replace.
    llvm_libraries: Vec<PathBuf>,
}

impl Programs {
    pub fn new(toolchains: &[Rc<Selected>], package: &PlannedPackage<'_>) -> Self {
        let (pins, env) = (&package.manifest.toolchains, package.config.env);
        let tried = |selected: &Rc<Selected>| {
            (
                selected.toolchain.compiler().backend,
                selected.tried_programs(),
            )
        };
        Self {
            compilers: toolchains.iter().map(tried).collect(),
            insufficient: (package.short_of_compiler.iter())
                .map(|&backend| (backend, programs(backend, pins, env)))
                .collect(),
            pins: pins.clone(),
            on_path: env.found_programs(),
            llvm_libraries: hip::llvm_libraries_on_loader_path(env),
        }
    }

    /// Describes the first program that `env` would now find in a different place.
    #[cfg(feature = "cli")]
    pub fn first_changed(&self, env: &Env) -> Option<String> {
        for &backend in Backend::ALL {
            let found = || programs(backend, &self.pins, env);
            let has_changed = match self.compilers.get(&backend) {
                Some(tried) => !tried.is_empty() && !found().starts_with(tried),
                None => (self.insufficient.get(&backend)).is_some_and(|then| *then != found()),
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

fn programs(backend: Backend, pins: &ToolchainPins, env: &Env) -> Vec<PathBuf> {
    let candidates = toolchain::candidates(backend, pins, env).unwrap_or_default();
    candidates.into_iter().map(|each| each.program).collect()
}
