//! Which targets can share one run of cicc, which is most of nvcc's time.
//!
//! Within a group, the same preprocessed text gives the same PTX but for its `.target` line. cicc is
//! closed and is told the target, so that is evidence and no proof. It is relied on only for the
//! releases and targets for which `cargo xtask matrix` has shown it.

use std::path::Path;

use gpu_bundle::Target;
use gpu_bundle::internal::{Arch, Kind};

use super::signatures::LOWERED;
use crate::job::{Compiler, Sharing};
use crate::support::hash::Hash;
use crate::support::os::find_bytes;

const PROVEN_RELEASES: &[&str] = &["nvcc 13.0.88"];
/// Each group's parts. libdevice tells the parts apart, but only in [`ASK_FOR_THE_TARGET`].
const GROUPS: &[&[&[&str]]] = &[&[&["80"], &["86", "89"]], &[&["100", "120"]]];
/// These stand for `sinpif`, `cospif` and `tgammaf`, and for whatever else is built on them.
const ASK_FOR_THE_TARGET: &[&str] = &["sinpi", "cospi", "gamma"];

/// `step_for` gives the hash of the front end's step as it would be for a target.
pub fn of(arch: Arch, compiler: &Compiler, step_for: impl Fn(Target) -> Hash) -> Option<Sharing> {
    if !PROVEN_RELEASES.contains(&compiler.name.as_str()) {
        return None;
    }
    let name = arch.to_string();
    let has_it = |part: &&&[&str]| part.contains(&name.as_str());
    let group = GROUPS
        .iter()
        .find(|group| group.iter().any(|part| has_it(&part)))?;
    let class = |kind: &str, first: &str| {
        Some(Hash::of(&(
            kind,
            step_for(Kind::Ptx(Arch::parse(first)?).into()),
        )))
    };
    Some(Sharing {
        wide_class: class("group", group[0][0])?,
        narrow_class: class("part", group.iter().find(has_it)?[0])?,
        suits_wide_class,
        retarget,
    })
}

/// The preprocessed text always declares those functions. The lowered C has only what is used.
fn suits_wide_class(folder: &Path) -> bool {
    fs_err::read(folder.join(LOWERED))
        .is_ok_and(|code| ASK_FOR_THE_TARGET.iter().all(|name| !calls(&code, name)))
}

/// Whether `name` is followed by `(` or `f(` anywhere. A parameter called `gamma` is common.
fn calls(code: &[u8], name: &str) -> bool {
    ["(", "f("]
        .iter()
        .any(|end| find_bytes(code, format!("{name}{end}").as_bytes()).is_some())
}

fn retarget(ptx: &[u8], target: Target) -> Option<Vec<u8>> {
    const DIRECTIVE: &[u8] = b"\n.target sm_";
    let Kind::Ptx(arch) = target.kind() else {
        return None;
    };
    let (before, rest) = ptx.split_at(find_bytes(ptx, DIRECTIVE)? + DIRECTIVE.len());
    let after = &rest[rest.iter().position(|byte| !byte.is_ascii_digit())?..];
    Some([before, arch.to_string().as_bytes(), after].concat())
}
