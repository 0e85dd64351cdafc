//! Warns of kernels that some of a module's targets lack. Otherwise such a kernel is found missing
//! only when a user with that GPU asks for it.

use std::collections::BTreeMap;

use gpu_bundle::Target;

use crate::image::{ImageFacts, nvidia};
use crate::support::event::Reporter;
use crate::support::text;

/// `images` are those of one module for one backend.
pub fn check(module: &str, images: &[ImageFacts], reporter: &mut dyn Reporter) {
    let (empty, filled): (Vec<&ImageFacts>, Vec<&ImageFacts>) = images
        .iter()
        .partition(|image| image.entry_points.is_empty());
    if !empty.is_empty() {
        let targets = text::list(empty.iter().map(|image| image.target));
        let hint = match filled.is_empty() {
            true => "; a template becomes a kernel only if the source instantiates it",
            false => "",
        };
        reporter.warn(format!("`{module}` has no kernel for {targets}{hint}"));
    }
    if filled
        .windows(2)
        .all(|pair| pair[0].entry_points == pair[1].entry_points)
    {
        return;
    }
    for (targets, names) in missing_kernels(&filled) {
        reporter.warn(format!(
            "`{module}` lacks {} for {}, though other targets have it",
            text::short_list(names.iter().map(|name| format!("`{name}`"))),
            text::list(targets)
        ));
    }
}

/// The kernels that not every image has, grouped by the targets that lack them.
fn missing_kernels(images: &[&ImageFacts]) -> BTreeMap<Vec<Target>, Vec<String>> {
    let all_targets: Vec<Target> = images.iter().map(|image| image.target).collect();
    let mut lacking: BTreeMap<String, Vec<Target>> = BTreeMap::new();
    for image in images {
        for name in &image.entry_points {
            let name = nvidia::name_without_target(name);
            let targets = lacking.entry(name).or_insert_with(|| all_targets.clone());
            targets.retain(|target| *target != image.target);
        }
    }
    let mut missing: BTreeMap<Vec<Target>, Vec<String>> = BTreeMap::new();
    for (name, targets) in lacking {
        if !targets.is_empty() {
            missing.entry(targets).or_default().push(name);
        }
    }
    missing
}
