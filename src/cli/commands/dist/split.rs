//! `--split`: a bundle for one target.

use gpu_bundle::Target;
use gpu_bundle::internal::{ImageRecord, Index};

use crate::image::ImageFacts;
use crate::image::gpub::{
    BundleFile, BundleWriter, ELSEWHERE_PREFIX, GroupWriter, Level, NewImage,
};
use crate::support::error::Result;
use crate::support::hash::Hash;
use crate::support::text;
use crate::targets::{is_generic_of, ptx_of};

/// If a module has no image for `target`, the bundle gets the matching PTX instead. For a generic
/// target, it gets the images of that target's members.
pub fn bundle_for(target: Target, whole: &BundleFile) -> Result<BundleFile> {
    let index = &whole.index;
    let has_own_image = |module: usize| {
        index
            .images
            .iter()
            .any(|image| image.module == module && image.target == target)
    };
    let is_wanted = |image: &ImageRecord| {
        let stands_in = is_generic_of(target, image.target) || ptx_of(target) == Some(image.target);
        image.target == target || (stands_in && !has_own_image(image.module))
    };
    let mut properties = Vec::new();
    for (position, module) in index.modules.iter().enumerate() {
        let images = index.images.iter().filter(|image| image.module == position);
        if !images.clone().any(is_wanted) {
            let targets = text::strings(images.map(|image| image.target));
            properties.push((format!("{ELSEWHERE_PREFIX}{module}"), targets.join(" ")));
        }
    }
    let mut writer = BundleWriter::new(Index {
        properties,
        package: index.package.clone(),
        targets: vec![target],
        modules: index.modules.clone(),
        compilers: index.compilers.clone(),
        ..Index::default()
    });
    whole.for_each_image(is_wanted, |image, bytes| {
        let mut group = GroupWriter::new(image.size, image.size, Level::Best)?;
        group.add(Hash(image.hash), bytes)?;
        let (frame, layout) = group.finish()?;
        writer.add_group(&frame, layout, vec![copy_of(image, index)]);
        Ok(())
    })?;
    writer.finish()
}

fn copy_of<'a>(image: &ImageRecord, index: &'a Index) -> NewImage<'a> {
    NewImage {
        module: image.module,
        facts: ImageFacts {
            target: image.target,
            encoding: image.encoding,
            wave_size: image.wave_size,
            needs_runtime: image.min_runtime,
            entry_points: index.entry_lists[image.entry_list].0.clone(),
        },
        compiler: &index.compilers[image.compiler],
        min_runtime: image.min_runtime,
    }
}
