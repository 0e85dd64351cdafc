//! The machines that a list of targets can ask about: this one, another, or none.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use gpu_bundle::{Backend, Version};

use crate::detect;
use crate::exec::Scratch;
use crate::manifest::ToolchainPins;
use crate::pipeline::{Session, handover};
use crate::plan::{Machine, Platform};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::{Reporter, Silent};
use crate::targets::Detection;

/// The machine that builds. Making one starts nothing and writes nothing.
pub struct ThisMachine {
    pub env: Env,
    pub scratch: Arc<Scratch>,
    detection: OnceCell<Detection>,
    has_unreported_detection: Cell<bool>,
}

/// The machine of a cross build, whose GPUs are not this one's.
pub struct OtherMachine<'a> {
    builder: &'a ThisMachine,
    detection: Detection,
}

/// Stands in for the machine in a stub, for which nothing may be probed.
pub struct NoMachine;

impl ThisMachine {
    pub fn new(env: Env) -> Self {
        Self {
            scratch: Arc::new(Scratch::new(&env)),
            env,
            detection: OnceCell::new(),
            has_unreported_detection: Cell::new(false),
        }
    }

    pub fn detection(&self) -> &Detection {
        self.detection.get_or_init(|| {
            handover::received_detection(&self.env).unwrap_or_else(|| {
                self.has_unreported_detection.set(true);
                detect::run(&self.env, &self.scratch)
            })
        })
    }

    /// Says what detection found, if it has run and that has not been said yet.
    pub fn report_detection(&self, reporter: &mut dyn Reporter) {
        if self.has_unreported_detection.take() {
            self.detection().report(reporter);
        }
    }
}

impl Machine for ThisMachine {
    fn detect(&self) -> Result<&Detection> {
        Ok(self.detection())
    }

    fn toolkit(&self, backend: Backend, pins: &ToolchainPins) -> Result<Version> {
        let session = Session::for_probes(self, pins)?;
        let selected = session.toolchains.select(backend, None, &mut Silent)?;
        Ok(selected.toolchain.compiler().version)
    }
}

impl<'a> OtherMachine<'a> {
    pub fn new(builder: &'a ThisMachine, platform: &Platform) -> Self {
        let tried = vec![format!(
            "nothing, since this is a cross build for {}",
            platform.triple
        )];
        Self {
            builder,
            detection: Detection {
                tried,
                ..Detection::default()
            },
        }
    }
}

impl Machine for OtherMachine<'_> {
    fn detect(&self) -> Result<&Detection> {
        Ok(&self.detection)
    }

    fn toolkit(&self, backend: Backend, pins: &ToolchainPins) -> Result<Version> {
        self.builder.toolkit(backend, pins)
    }
}

impl Machine for NoMachine {
    fn detect(&self) -> Result<&Detection> {
        Err(Error::input("a stub detects nothing"))
    }

    fn toolkit(&self, _backend: Backend, _pins: &ToolchainPins) -> Result<Version> {
        Err(Error::input("a stub has no compiler"))
    }
}
