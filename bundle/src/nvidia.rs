//! NVIDIA's compute capabilities and their suffixes.

use std::fmt;

use crate::catalog::{NVIDIA, NvidiaRow};

/// A compute capability without its dot: 8.6 is 86, 12.0 is 120.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sm(pub u16);

/// What follows `sm_` or `compute_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub sm: Sm,
    pub suffix: Suffix,
}

/// Which instructions code may use, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    Plain,
    /// `f`: those of one family.
    Family,
    /// `a`: those of one chip.
    Chip,
}

impl Sm {
    /// Reads `86` or `8.6`.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = match text.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            Some(_) => return None,
            None => text.to_owned(),
        };
        let plain = digits.starts_with(|first: char| ('1'..='9').contains(&first));
        // Nothing below 2.0 has had a compiler for a decade: `12` is a typo for 12.0.
        digits
            .parse()
            .ok()
            .filter(|number| plain && (20..1000).contains(number))
            .map(Self)
    }

    /// The number before the dot.
    pub fn major(self) -> u16 {
        self.0 / 10
    }

    /// The catalog's row, if it has one.
    pub fn row(self) -> Option<&'static NvidiaRow> {
        NVIDIA.iter().find(|row| row.sm == self)
    }

    /// Whether both numbers name one chip. Thor is 10.1 up to CUDA 12.9 and 11.0 from CUDA 13.
    pub fn is_same_chip(self, other: Self) -> bool {
        self == other || matches!((self.0, other.0), (101, 110) | (110, 101))
    }

    /// Whether the chip shares machine code with no other.
    pub fn is_tegra(self) -> bool {
        self.row().is_some_and(|row| row.tegra)
    }
}

impl Arch {
    /// Reads `90`, `90a`, `9.0a` or `100f`.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(number), _) => (number, Suffix::Chip),
            (_, Some(number)) => (number, Suffix::Family),
            _ => (text, Suffix::Plain),
        };
        Some(Self {
            sm: Sm::parse(number)?,
            suffix,
        })
    }
}

impl From<Sm> for Arch {
    fn from(sm: Sm) -> Self {
        Self {
            sm,
            suffix: Suffix::Plain,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::Plain => "",
            Suffix::Family => "f",
            Suffix::Chip => "a",
        };
        write!(f, "{}{suffix}", self.sm.0)
    }
}
