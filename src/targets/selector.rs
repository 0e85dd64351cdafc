//! Selectors: how a rule picks targets.

use std::fmt;

use gpu_bundle::internal::{AmdId, Arch, Kind, Processor};
use gpu_bundle::{Backend, Target};

use super::Operator;
use super::list::{with_near_miss, words};
use crate::support::error::{Error, Result};
use crate::support::text;

#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Backend(Backend),
    Target(Target),
    Glob(glob::Pattern),
    /// A range of NVIDIA's targets, such as `>=sm_80`.
    Range(Operator, Target),
}

impl Selector {
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        // Allow a space after the operator, as in `>= sm_80`.
        let mut text = text.to_ascii_lowercase();
        for Operator { sign, .. } in Operator::ALL {
            text = text.replace(&format!("{sign} "), sign);
        }
        words(&text).map(Self::parse).collect()
    }

    fn parse(word: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::input(format!(
                "`{}` is not a selector: {why}",
                word.escape_debug()
            ))
        };
        if let Some((operator, bound)) = Operator::split(word) {
            let bound = parse_target(bound)?;
            if arch(bound.kind()).is_none() {
                return Err(
                    invalid("AMD's processors have no order").help("use a glob, such as gfx11*")
                );
            }
            return Ok(Self::Range(operator, bound));
        }
        if word.contains(['*', '?', '[']) {
            if !text::starts_with_any(word, &["gfx", "sm_", "compute_", "*"]) {
                return Err(invalid("names start with gfx, sm_ or compute_"));
            }
            return glob::Pattern::new(word)
                .map(Self::Glob)
                .map_err(|error| invalid(error.msg));
        }
        match word.parse() {
            Ok(backend) => Ok(Self::Backend(backend)),
            Err(_) => Ok(Self::Target(parse_target(word)?)),
        }
    }

    /// Whether the selector could match any target of `backend`.
    pub fn concerns(&self, backend: Backend) -> bool {
        match self {
            Self::Backend(own) => *own == backend,
            Self::Target(target) | Self::Range(_, target) => target.backend() == backend,
            Self::Glob(glob) => {
                let glob = glob.as_str();
                glob.starts_with('*') || glob.starts_with("gfx") == (backend == Backend::Hip)
            }
        }
    }

    pub fn matches(&self, target: Target) -> bool {
        match (self, target.kind()) {
            (Self::Backend(backend), _) => target.backend() == *backend,
            (Self::Target(wanted), Kind::Amd(id)) => {
                matches!(wanted.kind(), Kind::Amd(wanted) if is_variant(id, wanted))
            }
            (Self::Target(wanted), _) => *wanted == target,
            (Self::Glob(glob), kind) => {
                glob.matches(&target.to_string())
                    || processor(kind).is_some_and(|name| glob.matches(&name.to_string()))
            }
            (Self::Range(operator, bound), kind) => match (arch(kind), arch(bound.kind())) {
                (Some(arch), Some(bound)) => operator.holds(arch.sm, bound.sm),
                _ => false,
            },
        }
    }
}

fn parse_target(name: &str) -> Result<Target> {
    match Arch::parse(name) {
        Some(arch) => Ok(Kind::Cubin(arch).into()),
        None => name
            .parse::<Target>()
            .map_err(|error| with_near_miss(error.into(), name)),
    }
}

fn is_variant(id: AmdId, of: AmdId) -> bool {
    let keeps = |feature: Option<bool>, wanted: Option<bool>| wanted.is_none() || feature == wanted;
    id.processor == of.processor && keeps(id.xnack, of.xnack) && keeps(id.sramecc, of.sramecc)
}

fn processor(kind: Kind) -> Option<Processor> {
    if let Kind::Amd(id) = kind {
        Some(id.processor)
    } else {
        None
    }
}

fn arch(kind: Kind) -> Option<Arch> {
    if let Kind::Cubin(arch) | Kind::Ptx(arch) = kind {
        Some(arch)
    } else {
        None
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backend(backend) => backend.fmt(f),
            Self::Target(target) => target.fmt(f),
            Self::Glob(glob) => glob.fmt(f),
            Self::Range(operator, bound) => write!(f, "{}{bound}", operator.sign),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_pick_their_targets() {
        let all = "gfx90a gfx90a:xnack+ gfx1100 gfx11-generic sm_75 sm_80 sm_90a sm_120 compute_80";
        for (selector, expected) in [
            ("hip", "gfx90a gfx90a:xnack+ gfx1100 gfx11-generic"),
            ("GFX90A", "gfx90a gfx90a:xnack+"),
            ("gfx90a:xnack+", "gfx90a:xnack+"),
            ("gfx1100", "gfx1100"),
            ("gfx11*", "gfx1100 gfx11-generic"),
            ("gfx9?a", "gfx90a gfx90a:xnack+"),
            ("sm_80", "sm_80"),
            (">=sm_80", "sm_80 sm_90a sm_120 compute_80"),
            ("< compute_90", "sm_75 sm_80 compute_80"),
            ("=9.0, compute_*", "sm_90a compute_80"),
        ] {
            let selectors = Selector::parse_list(selector).unwrap();
            let picked = all.split(' ').filter(|name| {
                selectors
                    .iter()
                    .any(|each| each.matches(name.parse().unwrap()))
            });
            assert_eq!(picked.collect::<Vec<_>>().join(" "), expected, "{selector}");
        }
        for bad in [">=gfx90a", "sm80", "ampere*", ">=", "gfx[9"] {
            assert!(Selector::parse_list(bad).is_err(), "{bad}");
        }
    }
}
