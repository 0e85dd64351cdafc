//! The coverage of files that anyone built: one binary, or all in an archive or a folder.

use std::path::Path;

use gpu_bundle::{Gpu, Verdict};

use super::collection::{Binary, Collection};
use super::{Query, table};
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Columns, Terminal, needs};
use crate::image::gpub::BundleFile;
use crate::plan::coverage::{BinarySummary, Coverage, Grade, variants};
use crate::support::error::{Error, Result};
use crate::support::text;

pub fn show(
    input: &Path,
    collection: &Collection,
    is_one_of_several: bool,
    query: &Query,
    terminal: &mut Terminal,
) {
    let gpus = query.gpus(&collection.targets());
    if is_one_of_several {
        terminal.show(&format!("\n{}", input.display()));
    }
    match &collection.binaries[..] {
        [only @ Binary { member: None, .. }] if !is_one_of_several => {
            show_alone(input, only, query, terminal);
        }
        binaries => {
            show_binaries(input, binaries, &gpus, terminal);
            terminal.show("");
            show_totals(collection, &gpus, terminal);
        }
    }
    for gpu in gpus {
        terminal.json(Message::Verdict {
            input: &input.to_string_lossy(),
            gpu,
            verdict: collection.verdicts(gpu).grade(),
            missing: collection.missing(gpu),
        });
    }
}

/// Fails unless each required GPU has machine code for every part that it needs. With
/// `--allow-partial`, some part is enough.
pub fn check(input: &Path, collection: &Collection, query: &Query) -> Result<()> {
    let (mut unserved, mut partly_served, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for gpu in variants(&query.required, &collection.targets()) {
        let verdicts = collection.verdicts(gpu);
        if verdicts.with_machine_code() == 0 {
            unserved.push(gpu);
            if verdicts.grade() != Grade::No {
                notes.push(format!(
                    "{gpu} gets only PTX, which its driver must compile"
                ));
            }
        } else if verdicts.without_machine_code() > 0 && !query.allows_partial {
            partly_served.push(gpu);
            notes.push(match verdicts.grade() {
                Grade::Partial => what_is_missing(collection, gpu),
                _ => format!("{gpu} gets some code only as PTX, which its driver must compile"),
            });
        }
    }
    let input = input.display();
    let error = match (text::list(unserved), text::list(partly_served)) {
        (none, some) if none.is_empty() && some.is_empty() => return Ok(()),
        (none, some) if none.is_empty() => {
            Error::check(format!("part of {input} has no machine code for {some}"))
                .help("if the program never uses that part on such a GPU, add `--allow-partial`")
        }
        (none, _) => Error::check(format!("{input} has no machine code for {none}")),
    };
    Err(error.notes(notes))
}

fn what_is_missing(collection: &Collection, gpu: Gpu) -> String {
    let missing = collection.missing(gpu);
    let names = text::short_list(missing.iter().map(|name| name.escape_debug()));
    format!("{gpu} is `partial`: it cannot run {names}")
}

fn show_binaries(input: &Path, binaries: &[Binary], gpus: &[Gpu], terminal: &mut Terminal) {
    let mut rows = vec![text::strings([
        "file",
        "GPU",
        "verdict",
        "image",
        "needs",
        "containers",
    ])];
    for binary in binaries {
        let file = binary.name(input);
        for &gpu in gpus
            .iter()
            .filter(|gpu| binary.coverage.has_backend(gpu.backend()))
        {
            if terminal.is_json {
                table::print_json(gpu, &binary.coverage.served(gpu), Some(&file), terminal);
            }
            let summary = binary.coverage.summary(gpu);
            print_json(input, &file, gpu, &binary.coverage, terminal);
            rows.push(vec![
                file.clone(),
                gpu.to_string(),
                summary.verdict.to_string(),
                summary
                    .image
                    .map_or("-".to_owned(), |target| target.to_string()),
                needs(gpu.backend(), summary.min_runtime),
                format!("{} of {}", summary.serving, summary.parts),
            ]);
        }
    }
    terminal.table(rows, Columns::keys(&[0, 1]));
    for binary in binaries {
        table::show_mismatches(&binary.coverage, gpus, Some(&binary.name(input)), terminal);
    }
}

fn show_alone(input: &Path, binary: &Binary, query: &Query, terminal: &mut Terminal) {
    let Binary { coverage, .. } = binary;
    let file = binary.name(input);
    let is_bundle = input
        .extension()
        .is_some_and(|extension| extension == "gpub");
    let bundle = is_bundle.then(|| BundleFile::read(input).ok()).flatten();
    let index = bundle.as_ref().map(|bundle| &bundle.index);
    super::show(coverage, query, index, Some(&file), terminal);
    for gpu in query.gpus(&coverage.targets()) {
        let summary = coverage.summary(gpu);
        print_json(input, &file, gpu, coverage, terminal);
        let served = coverage.served(gpu);
        let lacking = served
            .iter()
            .filter(|each| each.is_foreign && each.image.is_none());
        let names: Vec<&str> = lacking.filter_map(|each| each.name).collect();
        if summary.serving > 0 && !names.is_empty() {
            let BinarySummary { serving, parts, .. } = summary;
            terminal.show_sentence(&format!(
                "{serving} of {parts} containers serve {gpu}; these do not: {}.",
                text::short_list(names)
            ));
        }
    }
}

fn print_json(input: &Path, file: &str, gpu: Gpu, coverage: &Coverage, terminal: &mut Terminal) {
    let BinarySummary {
        verdict,
        image,
        min_runtime,
        serving,
        parts,
    } = coverage.summary(gpu);
    terminal.json(Message::Binary {
        input: LossyPath(input),
        file,
        gpu,
        verdict,
        image,
        min_runtime,
        serving,
        containers: parts,
        missing: coverage.missing(gpu),
    });
}

/// For each GPU, counts its vendor's binaries by verdict, and shows the overall verdict.
fn show_totals(collection: &Collection, gpus: &[Gpu], terminal: &mut Terminal) {
    let mut rows = vec![text::strings([
        "GPU",
        "products",
        "machine code",
        "only PTX",
        "nothing",
        "a part",
        "verdict",
    ])];
    let mut sentences = Vec::new();
    for &gpu in gpus {
        let coverages = collection.binaries.iter().map(|binary| &binary.coverage);
        let verdicts: Vec<Grade> = coverages
            .filter(|coverage| coverage.has_backend(gpu.backend()))
            .map(|coverage| coverage.grade(gpu))
            .collect();
        let count = |kinds: &[Grade]| match verdicts
            .iter()
            .filter(|verdict| kinds.contains(verdict))
            .count()
        {
            0 => "-".to_owned(),
            count => format!("{count} of {}", verdicts.len()),
        };
        let verdict = collection.verdicts(gpu).grade();
        if verdict == Grade::Partial {
            sentences.push(format!("{}.", what_is_missing(collection, gpu)));
        }
        rows.push(vec![
            gpu.to_string(),
            table::products(gpu).unwrap_or_default(),
            count(&[Verdict::Native.into(), Verdict::Compatible.into()]),
            count(&[Verdict::Jit.into()]),
            count(&[Grade::No]),
            count(&[Grade::Partial]),
            verdict.to_string(),
        ]);
    }
    terminal.table(rows, Columns::keys(&[0]).truncating(1));
    for sentence in sentences {
        terminal.show_sentence(&sentence);
    }
}
