//! Selects one compiler for each backend: the one that the user named, or else the first that
//! works.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gpu_bundle::{Backend, Target, Version};

use crate::manifest::lock::Lock;
use crate::manifest::{Release, ToolchainPins};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
use crate::toolchain::{Candidate, Probe, Toolchain, candidates, vendor};

pub struct Toolchains<'a> {
    pub probe: Probe<'a>,
    pub pins: ToolchainPins,
    selected: RefCell<BTreeMap<BackendAndHostCompiler, Rc<Selected>>>,
}

type BackendAndHostCompiler = (Backend, Option<PathBuf>);

/// The selected toolchain, with the other candidates for error messages.
pub struct Selected {
    pub toolchain: Box<dyn Toolchain>,
    pub candidate: Candidate,
    all_candidates: Vec<Candidate>,
}

impl<'a> Toolchains<'a> {
    pub fn new(probe: Probe<'a>, pins: ToolchainPins) -> Self {
        Self {
            probe,
            pins,
            selected: RefCell::default(),
        }
    }

    pub fn select(
        &self,
        backend: Backend,
        mut host_compiler: Option<&Path>,
        reporter: &mut dyn Reporter,
    ) -> Result<Rc<Selected>> {
        if !vendor(backend).uses_host_compiler {
            host_compiler = None;
        }
        let key = (backend, host_compiler.map(Path::to_owned));
        if let Some(selected) = self.selected.borrow().get(&key) {
            return Ok(selected.clone());
        }
        let selected = Rc::new(self.first_working(backend, host_compiler, reporter)?);
        self.selected.borrow_mut().insert(key, selected.clone());
        Ok(selected)
    }

    fn first_working(
        &self,
        backend: Backend,
        host_compiler: Option<&Path>,
        reporter: &mut dyn Reporter,
    ) -> Result<Selected> {
        let all_candidates = candidates(backend, &self.pins, self.probe.env)?;
        let mut first_error = None;
        for candidate in all_candidates.clone() {
            match (vendor(backend).load)(&candidate, host_compiler, &self.probe) {
                Ok(toolchain) => {
                    reporter.verbose(
                        "Using",
                        format!("{} at {candidate}", toolchain.compiler().name),
                    );
                    return Ok(Selected {
                        toolchain,
                        candidate,
                        all_candidates,
                    });
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) if candidate.is_explicit => {
                    return Err(explain(error, &candidate, &all_candidates));
                }
                Err(error) => {
                    reporter.verbose("Skipping", error.message().to_owned());
                    first_error.get_or_insert(explain(error, &candidate, &all_candidates));
                }
            }
        }
        Err(first_error.unwrap_or_else(|| super::discovery::none_found(backend)))
    }
}

impl Selected {
    /// The programs that were tried, ending with the selected one. Empty if the user named the
    /// compiler, since no other could then replace it.
    pub fn tried_programs(&self) -> Vec<PathBuf> {
        let mut programs = Vec::new();
        for candidate in self
            .all_candidates
            .iter()
            .take_while(|each| !each.is_explicit)
        {
            programs.push(candidate.program.clone());
            if candidate.program == self.candidate.program {
                break;
            }
        }
        programs
    }

    /// The number that a pin is compared with. For an installed toolchain, that is its packages'.
    pub fn release(&self) -> Version {
        let installed = self.candidate.installed.as_ref();
        let of_packages = installed.and_then(|it| Version::parse_start(&it.version));
        of_packages.unwrap_or(self.toolchain.compiler().release)
    }

    /// Fails if the compiler is not the pinned or locked one. That happens when a variable such as
    /// `NVCC` overrides the pin.
    pub fn check_pin(&self, pins: &ToolchainPins) -> Result<()> {
        let compiler = self.toolchain.compiler();
        let backend = compiler.backend;
        let Some(pin) = pins.get(&backend) else {
            return Ok(());
        };
        let is_admitted = pin.release.admits(self.release());
        let installed = self.candidate.installed.as_ref();
        let wanted = match &pin.locked {
            _ if !is_admitted => format!("{backend}@{}", pin.release),
            Some(name) if !installed.is_some_and(|ours| ours.satisfies(backend, pin)) => {
                format!("{name}, exactly as {} pins it", Lock::FILE_NAME)
            }
            _ => return Ok(()),
        };
        let message = format!(
            "a release must be built with {wanted}, and this is {}",
            compiler.name
        );
        let variable = crate::toolchain::program_variable(backend);
        Err(self
            .explain(Error::input(message).at(&pin.location))
            .help(format!(
                "unset {variable} and run `cargo gpu-build toolchain install`, or change the pin"
            )))
    }

    /// Fails if the compiler cannot build `target`.
    pub fn check_target(&self, target: Target) -> Result<()> {
        let Err(error) = self.toolchain.check_target(target) else {
            return Ok(());
        };
        let error = self.explain(error);
        // The machine's own compiler comes first, so installing another does not help by itself.
        let is_the_machines = !self.candidate.is_explicit && self.candidate.installed.is_none();
        let installed = (self.all_candidates.iter()).find_map(|it| it.installed.as_ref());
        let version = installed.and_then(|it| Version::parse_start(&it.version));
        Err(match version.filter(|_| is_the_machines) {
            Some(version) => error.help(format!(
                "to use the toolchain that you have installed, add `toolchain.{} = \"{}\"` under \
                 [package.metadata.gpu]",
                target.backend(),
                Release::from(version)
            )),
            None => error,
        })
    }

    /// Adds which compiler this is, why it was selected, and which others there are.
    pub fn explain(&self, error: Error) -> Error {
        explain(error, &self.candidate, &self.all_candidates)
    }
}

fn explain(error: Error, selected: &Candidate, all: &[Candidate]) -> Error {
    let others = all.iter().filter(|other| other.program != selected.program);
    error
        .note(format!("the compiler is {selected}"))
        .notes(others.map(|other| format!("there is also {other}")))
}
