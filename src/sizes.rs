//! Where a bundle's bytes go.

use gpu_bundle::internal::{ImageRecord, Index};

use crate::sorted::{self, SortedSet};
use crate::text;

/// An image's share of its compressed group, in proportion to its size.
pub fn stored_share(index: &Index, image: &ImageRecord) -> u64 {
    let raw: u64 = index.images.iter().filter(|other| other.group == image.group).map(|other| other.size).sum();
    (u128::from(index.groups[image.group].stored_bytes) * u128::from(image.size) / u128::from(raw.max(1))) as u64
}

/// Compressed bytes by module and target, the largest modules first.
pub fn table(index: &Index) -> String {
    const ROWS: usize = 30;
    let targets: SortedSet<_> = index.images.iter().map(|image| image.target).collect();
    let mut rows: Vec<(u64, Vec<String>)> = Vec::new();
    for images in index.images.chunk_by(|a, b| a.module == b.module) {
        let share = |target| images.iter().find(|image| image.target == target).map(|image| stored_share(index, image));
        let shares: Vec<Option<u64>> = targets.iter().copied().map(share).collect();
        let total = shares.iter().flatten().sum();
        let cells = shares.into_iter().chain([Some(total)]).map(|share| share.map_or("-".to_owned(), text::bytes));
        rows.push((total, [index.modules[images[0].module].clone()].into_iter().chain(cells).collect()));
    }
    sorted::sort_by(&mut rows, |a, b| b.0.cmp(&a.0));
    let header =
        ["module".to_owned()].into_iter().chain(targets.iter().map(ToString::to_string)).chain(["total".to_owned()]);
    let rows: Vec<Vec<String>> =
        [header.collect()].into_iter().chain(rows.into_iter().take(ROWS).map(|(_, row)| row)).collect();
    format!("compressed bytes by module and target:\n{}", text::columns(&rows).join("\n"))
}
