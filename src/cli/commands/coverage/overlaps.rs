//! Shows the listed targets that a listed generic target already covers, and how many bytes they
//! add.

use gpu_bundle::internal::{Chip, Index, Kind};
use gpu_bundle::{Gpu, Target, Verdict};

use crate::cli::output::json::Message;
use crate::cli::output::{Columns, Terminal};
use crate::image::gpub::sizes;
use crate::support::text;

#[derive(Clone, Copy, Default)]
struct OverlapSize {
    bytes: u64,
    stored_bytes: u64,
}

pub fn show(listed: &[Target], built: Option<&Index>, terminal: &mut Terminal) {
    let mut rows = vec![text::strings([
        "target",
        "also covered by",
        "images",
        "in the bundle",
    ])];
    for &target in listed {
        let Some(generic) = covering_generic(target, listed) else {
            continue;
        };
        let size = built.map(|index| size_of_overlap(target, generic, index));
        terminal.json(Message::Overlap {
            target,
            generic,
            bytes: size.map(|size| size.bytes),
            stored_bytes: size.map(|size| size.stored_bytes),
        });
        let mut row = text::strings([target, generic]);
        row.extend(match size {
            Some(size) => [
                text::bytes(size.bytes),
                format!("about {}", text::bytes(size.stored_bytes)),
            ],
            None => ["not built".to_owned(), "-".to_owned()],
        });
        rows.push(row);
    }
    if rows.len() > 1 {
        terminal.show("");
        terminal.table(rows, Columns::keys(&[0]));
    }
}

fn covering_generic(target: Target, listed: &[Target]) -> Option<Target> {
    match target.kind() {
        Kind::Amd(id) if !target.is_generic() => {
            let gpu = Gpu::from(Chip::Amd(id));
            listed
                .iter()
                .copied()
                .find(|other| gpu.verdict(*other) == Verdict::Compatible)
        }
        _ => None,
    }
}

fn size_of_overlap(target: Target, generic: Target, index: &Index) -> OverlapSize {
    let mut size = OverlapSize::default();
    for image in index.images.iter().filter(|image| image.target == target) {
        // A module that is not built for the generic target needs its specific images anyway.
        if index
            .images
            .iter()
            .any(|other| other.module == image.module && other.target == generic)
        {
            size.bytes += image.size;
            size.stored_bytes += sizes::stored_share(index, image);
        }
    }
    size
}
