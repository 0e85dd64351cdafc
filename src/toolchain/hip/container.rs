//! The step that puts one source's code objects into an offload bundle.

use std::path::Path;

use gpu_bundle::Target;

use crate::image::offload_bundle;
use crate::job::{Action, Artifact, Recipe, SourceUse, Step, StepOutput};
use crate::support::error::Result;
use crate::support::files;
use crate::targets;

pub const FILE: &str = "device.hipfb";

/// Makes `images` inputs of the recipe, and puts the step that writes [`FILE`] before its others.
pub fn add_step(recipe: &mut Recipe, images: Vec<(Target, Artifact)>) {
    let targets: Vec<Target> = images.iter().map(|(target, _)| *target).collect();
    for (target, image) in images {
        recipe.inputs.push((targets::file_name(target), image));
    }
    let step = Step {
        sources: SourceUse::None,
        reads: targets.iter().copied().map(targets::file_name).collect(),
        writes: vec![StepOutput::file(FILE)],
        actions: vec![Action::call("bundle", move |folder| {
            write(folder, &targets)
        })],
    };
    recipe.steps.insert(0, step);
}

fn write(folder: &Path, targets: &[Target]) -> Result<()> {
    let mut images = Vec::new();
    for &target in targets {
        images.push((
            target,
            fs_err::read(folder.join(targets::file_name(target)))?,
        ));
    }
    Ok(files::write(
        folder.join(FILE),
        offload_bundle::write(images)?,
    )?)
}
