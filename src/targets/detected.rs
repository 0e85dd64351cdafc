//! The GPUs that detection found, as plain data.

use gpu_bundle::Gpu;

use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

#[derive(Debug, Default)]
pub struct Detection {
    /// Each device, with the name of the detector that reported it.
    pub devices: Vec<(Device, String)>,
    /// Each detector that found no device, and why.
    pub tried: Vec<String>,
    /// What is wrong with each driver that is installed and does not work.
    pub broken: Vec<String>,
    pub warnings: Vec<String>,
    /// The visibility variables that are set, as `NAME=VALUE`.
    pub filters: Vec<String>,
}

#[derive(Debug)]
pub struct Device {
    /// The GPU as programs see it.
    pub gpu: Gpu,
    pub name: String,
    /// The real chip, if `HSA_OVERRIDE_GFX_VERSION` makes it report itself as another.
    pub physical: Option<Gpu>,
}

impl Detection {
    pub fn gpus(&self) -> impl Iterator<Item = Gpu> {
        self.devices.iter().map(|(device, _)| device.gpu)
    }

    pub fn report(&self, reporter: &mut dyn Reporter) {
        for (device, source) in &self.devices {
            let mut text = device.gpu.to_string();
            if !device.name.is_empty() {
                text += &format!(" ({})", device.name);
            }
            if let Some(chip) = device.physical {
                text += &format!(", physically {chip}");
            }
            reporter.status("Detected", format!("{text}, from {source}"));
        }
        for filter in &self.filters {
            reporter.status("Visible", format!("{filter}, which detection ignores"));
        }
        // If no device was found, a broken driver is reported as an error instead.
        let broken = self.broken.iter().filter(|_| !self.devices.is_empty());
        for warning in self.warnings.iter().chain(broken) {
            reporter.warn(warning.clone());
        }
    }

    /// Call this before concluding that the machine has no usable GPU: a broken driver may hide
    /// one.
    pub fn check_drivers(&self) -> Result<()> {
        let Some((first, others)) = self.broken.split_first() else {
            return Ok(());
        };
        Err(Error::input(first.clone())
            .notes(others.to_vec())
            .help("repair the driver, or name the targets with `--arch LIST`"))
    }

    pub fn nothing_found(&self) -> Error {
        Error::input("no GPU was detected")
            .notes(self.tried.iter().map(|tried| format!("tried {tried}")))
            .help(
                "name the targets with `--arch LIST`, or give `--detect-fallback LIST` or \
                 `detect-fallback` in the manifest",
            )
    }
}

impl Device {
    pub fn named(gpu: Gpu, name: String) -> Self {
        Self {
            gpu,
            name,
            physical: None,
        }
    }

    pub fn unnamed(gpu: Gpu) -> Self {
        Self::named(gpu, String::new())
    }
}
