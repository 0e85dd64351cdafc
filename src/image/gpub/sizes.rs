//! Attributes a bundle's compressed size to its modules and targets.

use std::collections::BTreeMap;

use gpu_bundle::internal::{ImageRecord, Index};

use crate::image::{SizeRow, size_table};

/// An image's share of its compressed group, in proportion to its size.
pub fn stored_share(index: &Index, image: &ImageRecord) -> u64 {
    let in_group = index
        .images
        .iter()
        .filter(|other| other.group == image.group);
    let raw_bytes: u64 = in_group.map(|other| other.size).sum();
    let stored_bytes = index.groups[image.group].stored_bytes;
    (u128::from(stored_bytes) * u128::from(image.size) / u128::from(raw_bytes.max(1))) as u64
}

/// A table of compressed bytes by module and target, with the largest modules first.
pub fn table(index: &Index) -> String {
    let mut modules = Vec::new();
    for images in index.images.chunk_by(|a, b| a.module == b.module) {
        let shares = images.iter().map(|it| (it.target, stored_share(index, it)));
        let by_target = BTreeMap::from_iter(shares);
        modules.push(SizeRow {
            name: &index.modules[images[0].module],
            total: by_target.values().sum(),
            by_target,
        });
    }
    format!("compressed {}", size_table("module", modules))
}
