//! The two tables of `inspect`: a row for each kernel, or a row for each target.

use std::collections::BTreeMap;

use gpu_bundle::Target;

use crate::cli::output::{Columns, Terminal, cut, needs};
use crate::image::inspect::{GpuCode, Image};
use crate::image::kernels::Kernel;
use crate::image::occupancy::{Assumed, Occupancy};
use crate::support::text;

const IMAGE_COLUMNS: [&str; 4] = ["module", "target", "format", "bytes"];
const KERNEL_COLUMNS: [&str; 7] = [
    "kernel",
    "arguments",
    "regs",
    "spills",
    "stack",
    "shared",
    "occupancy",
];
pub const NAME_WIDTH: usize = 100;

pub fn show_kernels(contents: &GpuCode, assumed: Assumed, terminal: &mut Terminal) {
    let images: Vec<(&str, &Image)> = contents.images().collect();
    terminal.table(
        rows(&images, assumed),
        Columns::keys(&[0, 1, 4]).truncating(4),
    );
}

pub fn show_summary(contents: &GpuCode, terminal: &mut Terminal) {
    let mut by_target: BTreeMap<Target, (usize, u64)> = BTreeMap::new();
    for (_, image) in contents.images() {
        let (count, bytes) = by_target.entry(image.target).or_default();
        *count += 1;
        *bytes = bytes.saturating_add(image.bytes);
    }
    let runtimes = contents.min_runtimes();
    let mut rows = vec![text::strings(["target", "images", "size", "needs"])];
    for (target, (count, bytes)) in by_target {
        rows.push(vec![
            target.to_string(),
            count.to_string(),
            text::bytes(bytes),
            needs(target.backend(), runtimes.get(&target).copied()),
        ]);
    }
    terminal.table(rows, Columns::keys(&[0]));
}

/// Each kernel has a row. Only an image's first row describes the image.
fn rows(images: &[(&str, &Image)], assumed: Assumed) -> Vec<Vec<String>> {
    let mut rows = vec![text::strings(IMAGE_COLUMNS.iter().chain(&KERNEL_COLUMNS))];
    for (module, image) in images {
        let mut first_row = vec![
            module.to_string(),
            image.target.to_string(),
            image.format().replace("code object", "HSA"),
            image.bytes.to_string(),
        ];
        let mut kernels = (image.kernels.iter()).map(|it| kernel_cells(it, image.target, assumed));
        first_row.extend(kernels.next().unwrap_or_default());
        rows.push(first_row);
        for cells in kernels {
            rows.push([vec![String::new(); IMAGE_COLUMNS.len()], cells].concat());
        }
    }
    rows
}

fn kernel_cells(kernel: &Kernel, target: Target, assumed: Assumed) -> Vec<String> {
    let sizes = kernel.argument_sizes();
    let arguments = match sizes.len() {
        0 => "-".to_owned(),
        1..=6 => text::strings(&sizes).join("+"),
        count => {
            let bytes = sizes.into_iter().fold(0, u64::saturating_add);
            format!("{count} in {bytes} B")
        }
    };
    let registers = match kernel.scalar_registers {
        Some(scalar) => format!("{}v {scalar}s", figure(kernel.registers)),
        None => figure(kernel.registers),
    };
    vec![
        cut(&kernel.demangled(), NAME_WIDTH),
        arguments,
        registers,
        match kernel.details.has_unrecorded_spills {
            true => format!("{}+", kernel.spill_bytes.unwrap_or(0)),
            false => figure(kernel.spill_bytes),
        },
        match kernel.details.has_dynamic_stack {
            true => format!("{}+", kernel.stack_bytes.unwrap_or(0)),
            false => figure(kernel.stack_bytes),
        },
        figure(kernel.shared_bytes),
        figure(Occupancy::of(kernel, target, assumed)),
    ]
}

pub fn figure(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
