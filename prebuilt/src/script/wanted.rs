//! Compares the user's own list of targets, if there is one, with what is prebuilt.

use std::collections::BTreeSet;

use gpu_bundle::{Backend, Gpu, Target};

use super::cargo::{tell, watched};
use super::lock::{PrebuiltLock, Variant};
use crate::file::Archive;
use crate::shared::{
    ARCH_FROM_VARIABLE, ARCH_VARIABLE, BACKEND_VARIABLE, DETECTED_VARIABLE, serves,
};

/// Returns each reason why the prebuilt targets do not meet the user's list. Warns about each
/// listed target that is only served by a compatible one.
pub fn differences(
    lock: &PrebuiltLock,
    variant: &Variant,
    libraries: &[&Archive],
    package: &str,
) -> Vec<String> {
    let held: Vec<Target> = variant
        .targets
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect();
    let held_names = variant.targets.join(", ");
    let mut differences = Vec::new();
    let only: Option<Backend> = watched(BACKEND_VARIABLE).and_then(|name| name.parse().ok());
    let mut backends = BTreeSet::from_iter(only);
    if let Some(only) = only
        && held.iter().all(|target| target.backend() != only)
    {
        differences.push(format!(
            "{BACKEND_VARIABLE} is {only}, and they are for {held_names}"
        ));
    }
    for word in words(lock) {
        let target = word
            .parse()
            .ok()
            .or_else(|| Some(word.parse::<Gpu>().ok()?.target()));
        if let Some(backend) = target.map(Target::backend) {
            if only.is_some_and(|only| only != backend) {
                continue;
            }
            backends.insert(backend);
        }
        match target {
            None => differences.push(format!(
                "the list has `{word}`, and gpu-prebuilt understands only plain targets and GPUs"
            )),
            Some(target)
                if held.contains(&target)
                    || !variant.backends.contains(target.backend().name()) => {}
            Some(target) if serves(held.iter().copied(), target) => tell(
                "warning",
                format!("{target} is not prebuilt, so {package} serves it with {held_names}"),
            ),
            Some(target) => differences.push(format!("none of {held_names} serves {target}")),
        }
    }
    // Unwanted images are harmless. An unwanted library is not, since it links its vendor's runtime
    // into the program.
    backends.retain(|backend| variant.backends.contains(backend.name()));
    let has_chosen = only.is_some() || watched(ARCH_VARIABLE).or(watched("GPU_ARCHS")).is_some();
    for Archive {
        library, backend, ..
    } in libraries
    {
        if has_chosen && !backends.is_empty() && !backends.contains(backend) {
            differences.push(format!(
                "the library `{library}` is for {backend}, which this build leaves out"
            ));
        }
    }
    differences
}

/// The items of the list that takes precedence, by the same order as in `cargo-gpu-build`.
fn words(lock: &PrebuiltLock) -> Vec<String> {
    let mut lists = Vec::from_iter(watched(ARCH_VARIABLE));
    lists.extend(watched(ARCH_FROM_VARIABLE).and_then(|name| watched(&name)));
    if lists.is_empty() {
        lists.extend(watched("GPU_ARCHS"));
    }
    if lists.is_empty() {
        lists.extend(lock.list_variables.iter().filter_map(|name| watched(name)));
    }
    let mut list = lists.join(",").to_ascii_lowercase();
    if let Some(detected) = watched(DETECTED_VARIABLE) {
        list = list.replace("detect", &detected.replace("none", ""));
    }
    let words = list.split([',', ';', ' ']);
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}
