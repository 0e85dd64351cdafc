//! AMD's target IDs: a processor and its two optional features. Targets and GPUs are spelled alike.

use std::fmt;

use crate::catalog::{AMD, AmdRow};

/// A name such as `gfx90a:sramecc+:xnack-`. A feature that is `None` is not named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AmdId {
    pub processor: Processor,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

/// The part of an ID before its features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Processor {
    /// `gfx90a` is 9, 0, 10. `strict` is the suffix of `gfx1250-strict`.
    Specific {
        major: u8,
        minor: u8,
        stepping: u8,
        strict: bool,
    },
    /// `gfx11-generic`, or `gfx10-3-generic` with a minor number.
    Generic { major: u8, minor: Option<u8> },
}

impl AmdId {
    /// Reads a name in lower case. The error is the reason, without the name.
    pub fn parse(name: &str) -> Result<Self, &'static str> {
        let mut parts = name.split(':');
        let processor = parts.next().and_then(Processor::parse);
        let mut id =
            Self::from(processor.ok_or("AMD names look like gfx90a, gfx1100 or gfx11-generic")?);
        for feature in parts {
            let (slot, on) = match feature {
                "sramecc+" => (&mut id.sramecc, true),
                "sramecc-" => (&mut id.sramecc, false),
                "xnack+" => (&mut id.xnack, true),
                "xnack-" => (&mut id.xnack, false),
                _ => return Err("the features are sramecc+, sramecc-, xnack+ and xnack-"),
            };
            if slot.replace(on).is_some() {
                return Err("a feature is named twice");
            }
        }
        Ok(id)
    }

    /// How many features the name sets.
    pub fn named_features(self) -> u8 {
        u8::from(self.sramecc.is_some()) + u8::from(self.xnack.is_some())
    }
}

impl From<Processor> for AmdId {
    fn from(processor: Processor) -> Self {
        Self {
            processor,
            sramecc: None,
            xnack: None,
        }
    }
}

impl Processor {
    /// Reads a name in lower case, with no features.
    pub fn parse(name: &str) -> Option<Self> {
        let rest = name.strip_prefix("gfx")?;
        if let Some(numbers) = rest.strip_suffix("-generic") {
            return Some(match numbers.split_once('-') {
                Some((major, minor)) => Self::Generic {
                    major: positive(major)?,
                    minor: Some(hex_digit(minor)?),
                },
                None => Self::Generic {
                    major: positive(numbers)?,
                    minor: None,
                },
            });
        }
        let digits = rest.strip_suffix("-strict").unwrap_or(rest);
        let (major, tail) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let (minor, stepping) = tail.split_at_checked(1)?;
        // GCN began at gfx600. A lower number is a typo, such as gfx110 for gfx1100.
        let major = positive(major).filter(|major| *major >= 6)?;
        Some(Self::Specific {
            major,
            minor: hex_digit(minor)?,
            stepping: hex_digit(stepping)?,
            strict: digits != rest,
        })
    }

    /// Whether this names a family of processors.
    pub fn is_generic(self) -> bool {
        matches!(self, Self::Generic { .. })
    }

    /// The catalog's row, if it has one.
    pub fn row(self) -> Option<&'static AmdRow> {
        let name = self.to_string();
        AMD.iter().find(|row| row.name == name)
    }

    /// The generic processor whose code runs on this one.
    pub fn generic(self) -> Option<Self> {
        Self::parse(self.row()?.generic?)
    }
}

fn positive(digits: &str) -> Option<u8> {
    let plain = digits.len() <= 2 && digits.starts_with(|first: char| ('1'..='9').contains(&first));
    if plain { digits.parse().ok() } else { None }
}

fn hex_digit(digit: &str) -> Option<u8> {
    if digit.len() != 1 {
        return None;
    }
    u8::from_str_radix(digit, 16).ok()
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Specific {
                major,
                minor,
                stepping,
                strict,
            } => {
                write!(
                    f,
                    "gfx{major}{minor:x}{stepping:x}{}",
                    if strict { "-strict" } else { "" }
                )
            }
            Self::Generic {
                major,
                minor: Some(minor),
            } => write!(f, "gfx{major}-{minor:x}-generic"),
            Self::Generic { major, minor: None } => write!(f, "gfx{major}-generic"),
        }
    }
}

impl fmt::Display for AmdId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = setting {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}
