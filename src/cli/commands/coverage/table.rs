//! What each GPU gets, as a table and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpu_bundle::internal::{Chip, Kind};
use gpu_bundle::{Gpu, Target, Verdict};

use crate::cli::output::json::Message;
use crate::cli::output::{Columns, Terminal, needs};
use crate::image::agreement::Mismatch;
use crate::plan::coverage::{Coverage, Grade, Served};
use crate::support::text;

const HEADER: [&str; 5] = ["GPU", "products", "verdict", "image", "needs"];

/// A GPU that can run no image gets a row only if it is `required`. The other such GPUs are named
/// in one line below the table.
pub fn show(
    coverage: &Coverage,
    gpus: &[Gpu],
    required: &[Gpu],
    file: Option<&str>,
    terminal: &mut Terminal,
) {
    let mut rows = vec![text::strings(HEADER)];
    let mut unserved = Vec::new();
    let mut disputed = Vec::new();
    for &gpu in gpus {
        let served = coverage.served(gpu);
        print_json(gpu, &served, file, terminal);
        if served.iter().all(|served| served.verdict == Verdict::No) && !required.contains(&gpu) {
            unserved.push(gpu);
            continue;
        }
        if is_disputed_jetson(gpu, coverage) {
            disputed.push(gpu);
        }
        rows.extend(rows_of(gpu, coverage.grade(gpu), &served));
    }
    if rows.iter().any(|row| row.len() > HEADER.len()) {
        rows[0].push("modules".to_owned());
    }
    terminal.table(rows, Columns::keys(&[0]).truncating(1));
    if !unserved.is_empty() {
        terminal.show_sentence(&format!("\nNo image runs on {}.", text::list(unserved)));
    }
    show_mismatches(coverage, gpus, file, terminal);
    for gpu in disputed {
        terminal.note(&format!(
            "a Jetson might not run machine code that was built for another chip; to be sure, add \
             {} or PTX",
            gpu.target()
        ));
    }
}

/// Names each kernel that a rule's `host` key allows to be unusable on some of `gpus`.
pub fn show_mismatches(
    coverage: &Coverage,
    gpus: &[Gpu],
    file: Option<&str>,
    terminal: &mut Terminal,
) {
    let mut affected: BTreeMap<&Mismatch, Vec<Gpu>> = BTreeMap::new();
    for &gpu in gpus {
        for mismatch in coverage.mismatches(gpu) {
            affected.entry(mismatch).or_default().push(gpu);
            terminal.json(Message::UnusableKernel {
                gpu,
                kernel: &mismatch.kernel,
                image: mismatch.target,
                cause: mismatch.kind.word(),
                file,
            });
        }
    }
    for (mismatch, gpus) in affected {
        let sentence = format!("Not for {}: {mismatch}.", text::list(gpus));
        terminal.show(&sentence.replace(char::is_control, "?"));
    }
}

pub fn print_json(gpu: Gpu, served: &[Served<'_>], file: Option<&str>, terminal: &mut Terminal) {
    for &Served {
        name,
        verdict,
        image,
        min_runtime,
        ..
    } in served
    {
        terminal.json(Message::Coverage {
            gpu,
            module: name,
            verdict,
            image,
            min_runtime,
            file,
        });
    }
}

/// The rows for one GPU. The first has the overall verdict. If most modules have that verdict, the
/// row also names their image. Each other group of modules that share an image gets a further row.
fn rows_of(gpu: Gpu, whole: Grade, served: &[Served<'_>]) -> Vec<Vec<String>> {
    let mut by_image: BTreeMap<Option<Target>, Vec<&Served<'_>>> = BTreeMap::new();
    for module in served {
        by_image.entry(module.image).or_default().push(module);
    }
    let mut groups: Vec<Vec<&Served<'_>>> = by_image.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.len(), group[0].verdict)));

    let mut rows = Vec::new();
    if groups
        .first()
        .is_some_and(|most| whole != most[0].verdict.into())
    {
        let products = products(gpu).unwrap_or_default();
        rows.push(text::strings([
            &gpu.to_string(),
            &products,
            &whole.to_string(),
            "-",
            "-",
        ]));
    }
    for group in groups {
        let runtime = group.iter().filter_map(|module| module.min_runtime).max();
        let outcome = vec![
            group[0].verdict.to_string(),
            group[0]
                .image
                .map_or("-".to_owned(), |target| target.to_string()),
            needs(gpu.backend(), runtime),
        ];
        if rows.is_empty() {
            rows.push(
                [
                    vec![gpu.to_string(), products(gpu).unwrap_or_default()],
                    outcome,
                ]
                .concat(),
            );
        } else {
            let modules = text::short_list(group.iter().filter_map(|module| module.name));
            rows.push([vec![String::new(); 2], outcome, vec![modules]].concat());
        }
    }
    rows
}

pub fn products(gpu: Gpu) -> Option<String> {
    match gpu.chip() {
        Chip::Amd(id) => Some(id.processor.row()?.products.to_owned()),
        Chip::Nvidia(sm) => match sm.row()? {
            row if row.family == row.products => Some(row.family.to_owned()),
            row => Some(format!("{}: {}", row.family, row.products)),
        },
    }
}

fn is_disputed_jetson(gpu: Gpu, coverage: &Coverage) -> bool {
    let Chip::Nvidia(device) = gpu.chip() else {
        return false;
    };
    let is_older_sibling = |target: &Target| match target.kind() {
        Kind::Cubin(arch) => arch.sm.major() == device.major() && arch.sm < device,
        _ => false,
    };
    device.is_tegra()
        && coverage.grade(gpu) == Grade::No
        && coverage.targets().iter().any(is_older_sibling)
}
