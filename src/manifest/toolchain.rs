//! The key `toolchain`: the release of each backend's compiler that a workspace builds with.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use gpu_bundle::{Backend, Version};
use serde::{Deserialize, Serialize};

use super::toml::Table;
use crate::support::error::{Error, Location, Result};

pub type ToolchainPins = BTreeMap<Backend, ToolchainPin>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolchainPin {
    pub release: Release,
    pub location: Location,
    /// If the lock has an entry for this host, the name of the folder that its files are installed
    /// in.
    pub locked: Option<String>,
}

/// A version as a user asks for it. `13` stands for every `13.N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub major: u32,
    pub minor: Option<u32>,
}

pub(super) fn pins(gpu_table: &Table<'_>) -> Result<ToolchainPins> {
    let mut pins = ToolchainPins::new();
    for field in gpu_table.fields_of("toolchain")? {
        let backend: Backend = field
            .key
            .parse()
            .map_err(|error| Error::from(error).at(&field.key_location()))?;
        let location = field.value_location();
        let release = field.string()?.parse();
        let pin = ToolchainPin {
            release: release.map_err(|error: Error| error.at(&location))?,
            location,
            locked: None,
        };
        pins.insert(backend, pin);
    }
    Ok(pins)
}

impl Release {
    pub fn admits(self, version: Version) -> bool {
        self.major == version.major && self.minor.is_none_or(|minor| minor == version.minor)
    }

    /// Like [`Self::admits`], for a package's version string such as `6.4.3-4`.
    pub fn admits_text(self, version: &str) -> bool {
        Version::parse_start(version).is_some_and(|version| self.admits(version))
    }
}

impl From<Version> for Release {
    fn from(version: Version) -> Self {
        Self {
            major: version.major,
            minor: Some(version.minor),
        }
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[major]) => Ok(Self { major, minor: None }),
            Some(&[major, minor]) => Ok(Version::new(major, minor).into()),
            _ => Err(Error::input(format!(
                "`{}` is not a release of a toolchain",
                text.escape_debug()
            ))
            .help("write one or two numbers, as in 13 or 13.0; gpu-build.lock pins the rest")),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.minor {
            Some(minor) => write!(f, "{}.{minor}", self.major),
            None => write!(f, "{}", self.major),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(release: &str, version: &str) -> bool {
        release.parse::<Release>().unwrap().admits_text(version)
    }

    #[test]
    fn a_release_admits_the_versions_that_start_with_its_numbers() {
        assert!(admits("13", "13.2.86"));
        assert!(admits("7.1", "7.1.0-2"));
        assert!(!admits("7.1", "7.14.0"));
        assert!(!admits("1", "13.0"));
    }

    #[test]
    fn a_range_or_a_patch_level_is_no_release() {
        for text in ["", "13.", ">=13", "13.0.88", "latest"] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
