//! Which targets can share one run of cicc, which is most of nvcc's time.
//!
//! Within a group, the same preprocessed text gives the same PTX but for its `.target` line, unless
//! it calls a built-in function that asks for the target, such as `sinpif` or `__vneg2`. cicc is closed,
//! so only the releases, targets and functions for which `cargo xtask matrix` has shown this
//! are trusted.

use std::collections::BTreeSet;

use gpu_bundle::Target;
use gpu_bundle::internal::{Arch, Kind};

use super::nvcc::Nvcc;
use crate::job::Sharing;
use crate::support::hash::Hash;
use crate::support::os::find_bytes;
use crate::support::text::{contains_any, is_word_character};

/// Each is a release and targets that it compiles alike.
const PROVEN_GROUPS: &[(&str, &[&str])] = &[
    ("nvcc 13.0.88", &["80", "86", "89"]),
    ("nvcc 13.0.88", &["100", "120"]),
    // This one merges more comparisons for sm_120 than for sm_100.
    ("nvcc 13.5.37", &["80", "86", "89"]),
];
const PROVEN_FUNCTIONS: &str = include_str!("proven_functions.txt");
/// The words of lowered C that stand before a bracket and are no function.
const SYNTAX: &str = "___device__ __aligned__ __alloc_size__ __asm __asm__ __attribute__ __copy_param \
                      __format__ __nonnull__ __val_param defined sizeof volatile";

/// `lowered` names the C that the front end's step writes, and `step_for` gives the hash of that
/// step as it would be for a target.
pub fn of(
    arch: Arch,
    nvcc: &Nvcc<'_>,
    lowered: &str,
    step_for: impl Fn(Target) -> Hash,
) -> Option<Sharing> {
    if !nvcc.may_share_front_end() {
        return None;
    }
    let (_, group) = PROVEN_GROUPS.iter().find(|(release, group)| {
        *release == nvcc.compiler().name && group.contains(&arch.to_string().as_str())
    })?;
    Some(Sharing {
        class: step_for(Kind::Ptx(Arch::parse(group[0])?).into()),
        evidence: lowered.to_owned(),
        may_serve,
        retarget,
    })
}

/// The preprocessed text declares every function. The lowered C has only those that are used.
fn may_serve(lowered: &str) -> bool {
    let proven: BTreeSet<&str> = PROVEN_FUNCTIONS.split_whitespace().collect();
    built_in_functions(lowered).is_subset(&proven)
}

/// What lowered C calls and does not define. cicc needs no declaration for some of those.
fn built_in_functions(code: &str) -> BTreeSet<&str> {
    let mut called = BTreeSet::new();
    let mut own: BTreeSet<&str> = SYNTAX.split_whitespace().collect();
    // The text of `__func__` and its like can look like a call.
    let is_text = |line: &&str| line.starts_with("static") && line.contains(" const char __T");
    for line in code.lines().filter(|line| !is_text(line)) {
        let before_brackets = line.match_indices('(').map(|(at, _)| &line[..at]);
        let names =
            before_brackets.filter_map(|text| text.rsplit(|c| !is_word_character(c)).next());
        let is_own_function = contains_any(line, &["__global__", "___device__("])
            && !contains_any(line, &["___device__(extern", "__device_builtin__"]);
        if is_own_function {
            own.extend(names);
        } else {
            called.extend(names);
        }
    }
    called.retain(|name| !name.is_empty() && !own.contains(name));
    called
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
