//! Lists the compilers on this machine, in order of preference. This only looks at files, and runs
//! nothing.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use gpu_bundle::Backend;

use super::installed::{self, Installed};
use crate::manifest::lock::{Component, Lock};
use crate::manifest::{ToolchainPin, ToolchainPins};
use crate::support::env::{Env, program_in};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files::newest_first;
use crate::support::{os, text};
use crate::toolchain::vendor;

pub const NONE_FOR_MACOS: &str = "neither AMD nor NVIDIA makes a GPU compiler for macOS";
/// A pattern for where Python's packages lie below a prefix.
const PYTHON_PACKAGES: &str = if cfg!(windows) {
    "Lib/site-packages"
} else {
    "lib/python3*/*-packages"
};

/// A program that may be a working compiler.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub program: PathBuf,
    /// How the program was found.
    pub why: String,
    /// Whether the user named this program. If so, no other may be used in its place.
    pub is_explicit: bool,
    /// The program's receipt, if `toolchain install` installed it.
    pub installed: Option<Installed>,
}

/// Where one vendor's compiler is installed.
pub struct InstallLayout {
    /// The variable that names the program itself.
    pub program_variable: &'static str,
    /// The variables that name an installation.
    pub root_variables: &'static [&'static str],
    pub names_on_path: &'static [&'static str],
    /// Patterns for where the program lies in an installation.
    pub in_root: &'static [&'static str],
    /// Patterns for installations.
    pub system_roots: &'static [&'static str],
    /// A pattern for an installation among Python's packages.
    pub wheel: &'static str,
    pub how_to_install: &'static str,
}

/// Every compiler of a backend. Fails if there is none, if the pinned one is missing, or if the
/// variable that takes precedence names no compiler.
pub fn candidates(backend: Backend, pins: &ToolchainPins, env: &Env) -> Result<Vec<Candidate>> {
    let layout = &vendor(backend).layout;
    let mut ours = installed::all(env);
    ours.retain(|each| each.component == Component::Gpu(backend));

    let mut found = Vec::from_iter(layout.named_program(&ours, env)?);
    if let Some(pin) = pins.get(&backend) {
        match ours.iter().find(|each| each.satisfies(backend, pin)) {
            Some(pinned) => found.push(Candidate {
                is_explicit: true,
                ..Candidate::installed(pinned, "pinned by `toolchain`")
            }),
            None if found.is_empty() => return Err(not_installed(backend, pin)),
            None => {}
        }
    }
    layout.add_named_roots(&mut found, env)?;
    found.extend(layout.in_usual_places(env));
    for each in &ours {
        found.push(Candidate::installed(each, "from `toolchain install`"));
    }
    // /usr/local/cuda is usually a link to the folder beside it.
    let mut seen = BTreeSet::new();
    found.retain(|Candidate { program, .. }| {
        let real_folder = os::real_path(program.with_file_name("")).ok();
        seen.insert((real_folder, program.file_name().map(ToOwned::to_owned)))
    });
    if found.is_empty() {
        return Err(none_found(backend));
    }
    Ok(found)
}

pub fn not_installed(backend: Backend, pin: &ToolchainPin) -> Error {
    let message = format!(
        "the pinned toolchain {backend}@{} is not installed",
        pin.release
    );
    let mut error = Error::new(ErrorKind::NoCompiler, message).at(&pin.location);
    if !pin.libraries.is_empty() {
        error = error.note(format!("it must have {}", text::list(&pin.libraries)));
    }
    if let Some(name) = &pin.locked {
        error = error.note(format!("{} asks for {name}", Lock::FILE_NAME));
    }
    let variable = vendor(backend).layout.program_variable;
    error.help(format!(
        "run `cargo gpu-build toolchain install`, or set {variable}"
    ))
}

pub fn none_found(backend: Backend) -> Error {
    let layout = &vendor(backend).layout;
    let variables = text::list(
        [layout.program_variable]
            .iter()
            .chain(layout.root_variables),
    );
    let places = text::list(layout.system_roots.iter().map(|root| format!("/{root}")));
    let message = format!("no {} compiler was found", backend.name().to_uppercase());
    if cfg!(target_os = "macos") {
        return Error::new(ErrorKind::NoCompiler, message)
            .note(NONE_FOR_MACOS)
            .help("build on Linux, use the crate's prebuilt kernels, or set GPU_BUILD_STUB=1");
    }
    Error::new(ErrorKind::NoCompiler, message)
        .note(format!(
            "looked at {variables}, PATH, the conda environment, {places} and Python's wheels"
        ))
        .help(layout.install_or_name())
}

impl InstallLayout {
    /// The advice for a compiler that is missing or does not work.
    pub fn install_or_name(&self) -> String {
        format!("{}, or set {}", self.how_to_install, self.program_variable)
    }

    pub fn programs_in(&self, root: &Path) -> Vec<PathBuf> {
        let mut programs = Vec::new();
        for (folders, name) in self
            .in_root
            .iter()
            .filter_map(|pattern| pattern.rsplit_once('/'))
        {
            for folder in newest_first(root, folders) {
                programs.extend(program_in(&folder, name));
            }
        }
        programs
    }

    fn first_program_in(&self, root: &Path) -> Option<PathBuf> {
        self.programs_in(root).into_iter().next()
    }

    fn named_program(&self, ours: &[Installed], env: &Env) -> Result<Option<Candidate>> {
        let name = self.program_variable;
        let Some(value) = env.get(name) else {
            return Ok(None);
        };
        let program = env
            .find_program(value)
            .ok_or_else(|| wrong_variable(name, value, "is not a program"))?;
        Ok(Some(Candidate {
            installed: ours.iter().find(|each| each.compiler == program).cloned(),
            program,
            why: format!("named by {name}"),
            is_explicit: true,
        }))
    }

    /// A variable such as `CUDA_HOME` that leads to no compiler is an error only if nothing takes
    /// precedence over it.
    fn add_named_roots(&self, found: &mut Vec<Candidate>, env: &Env) -> Result<()> {
        for name in self.root_variables {
            let Some(root) = env.get(name) else { continue };
            match self.first_program_in(&env.absolute(root)) {
                Some(program) => found.push(Candidate {
                    program,
                    why: format!("under {name}"),
                    is_explicit: true,
                    installed: None,
                }),
                None if found.is_empty() => {
                    return Err(wrong_variable(
                        name,
                        root,
                        &format!("has no {}", self.in_root[0]),
                    ));
                }
                None => {}
            }
        }
        Ok(())
    }

    fn in_usual_places(&self, env: &Env) -> Vec<Candidate> {
        let mut found = Vec::new();
        let mut add = |why: &str, program: Option<PathBuf>| {
            if let Some(program) = program {
                found.push(Candidate {
                    program,
                    why: why.to_owned(),
                    is_explicit: false,
                    installed: None,
                });
            }
        };
        for name in self.names_on_path {
            for folder in env.folders("PATH") {
                add("on PATH", program_in(&folder, name));
            }
        }
        if let Some(prefix) = env.get_unwatched("CONDA_PREFIX") {
            let bin = Path::new(prefix).join("bin");
            add(
                "in the conda environment",
                program_in(&bin, self.names_on_path[0]),
            );
        }
        for pattern in self.system_roots {
            for root in newest_first(&env.system_path("/"), pattern) {
                add("in a usual place", self.first_program_in(&root));
            }
        }
        let wheel = format!("{PYTHON_PACKAGES}/{}", self.wheel);
        for prefix in python_prefixes(env) {
            for root in newest_first(&prefix, &wheel) {
                add("in a Python wheel", self.first_program_in(&root));
            }
        }
        found
    }
}

fn wrong_variable(name: &str, value: &str, fault: &str) -> Error {
    Error::input(format!("{name} is `{value}`, which {fault}")).help("correct it, or unset it")
}

fn python_prefixes(env: &Env) -> Vec<PathBuf> {
    let named = |name: &str| env.get_unwatched(name).map(PathBuf::from);
    // Avoid `find_program`, which records what it finds. Switching to another Python would then
    // look like a change of compiler.
    let name = if cfg!(windows) { "python" } else { "python3" };
    let folders = env.folders("PATH");
    let folder = folders.iter().find(|it| program_in(it, name).is_some());
    let prefixes = [
        named("VIRTUAL_ENV"),
        named("CONDA_PREFIX"),
        // On Windows, python.exe lies in the prefix itself, or in an environment's `Scripts`.
        folder.filter(|_| cfg!(windows)).cloned(),
        folder.and_then(|it| Some(it.parent()?.to_owned())),
        named("HOME").map(|home| home.join(".local")),
        Some(env.system_path("/usr/local")),
    ];
    prefixes.into_iter().flatten().collect()
}

impl Candidate {
    pub fn installed(installed: &Installed, why: &str) -> Self {
        Self {
            program: installed.compiler.clone(),
            why: why.to_owned(),
            is_explicit: false,
            installed: Some(installed.clone()),
        }
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.program.display(), self.why)
    }
}
