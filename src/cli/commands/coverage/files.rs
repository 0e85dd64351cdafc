//! The coverage of files that anyone built: one binary, or all in an archive or a folder.

use std::collections::BTreeSet;
use std::path::Path;

use gpu_bundle::{Gpu, Verdict};

use super::{Question, table};
use crate::cli::binaries;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Columns, Terminal, needs};
use crate::image::gpub::BundleFile;
use crate::plan::coverage::{Coverage, Summary};
use crate::support::error::{Error, Result};
use crate::support::text;

pub struct Binary {
    /// Its path in its archive or folder.
    pub member: Option<String>,
    pub coverage: Coverage,
}

impl Binary {
    pub fn unnamed(coverage: Coverage) -> Self {
        Self {
            member: None,
            coverage,
        }
    }

    fn name(&self, input: &Path) -> String {
        self.member
            .clone()
            .unwrap_or_else(|| input.display().to_string())
    }
}

/// There is at least one.
pub fn read(input: &Path, terminal: &mut Terminal) -> Result<Vec<Binary>> {
    let mut all = Vec::new();
    binaries::for_each(input, terminal, |found, _| {
        if let Some(coverage) = Coverage::of_file(found.contents) {
            all.push(Binary {
                member: Some(found.file).filter(|_| found.is_member),
                coverage,
            });
        }
        Ok(())
    })?;
    if all.is_empty() {
        return Err(Error::input(format!(
            "{} holds no GPU code",
            input.display()
        )));
    }
    Ok(all)
}

/// What a GPU gets from the binary that serves it best. A package often has one for each toolkit.
pub fn best_verdict(binaries: &[Binary], gpu: Gpu) -> Verdict {
    let verdicts = binaries.iter().map(|binary| binary.coverage.verdict(gpu));
    verdicts.max().unwrap_or(Verdict::No)
}

pub fn report(
    input: &Path,
    binaries: &[Binary],
    is_one_of_several: bool,
    question: &Question,
    terminal: &mut Terminal,
) -> Result<()> {
    if let [only @ Binary { member: None, .. }] = binaries
        && !is_one_of_several
    {
        return report_alone(input, only, question, terminal);
    }
    if is_one_of_several {
        terminal.show(&format!("\n{}", input.display()));
    }
    let gpus: BTreeSet<Gpu> = binaries
        .iter()
        .flat_map(|binary| question.gpus(&binary.coverage))
        .collect();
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
            print_json(input, &file, gpu, &summary, terminal);
            rows.push(vec![
                file.clone(),
                gpu.to_string(),
                summary.verdict.to_string(),
                summary
                    .image
                    .map_or("-".to_owned(), |target| target.to_string()),
                needs(gpu.backend(), summary.min_runtime),
                format!("{} of {}", summary.serving, summary.components),
            ]);
        }
    }
    terminal.table(
        rows,
        Columns {
            keys: &[0, 1],
            elastic: None,
        },
    );
    terminal.show("");
    show_totals(binaries, &gpus, terminal);
    check(input, binaries, question.required())
}

fn report_alone(
    input: &Path,
    binary: &Binary,
    question: &Question,
    terminal: &mut Terminal,
) -> Result<()> {
    let Binary { coverage, .. } = binary;
    let file = binary.name(input);
    let is_bundle = input
        .extension()
        .is_some_and(|extension| extension == "gpub");
    let bundle = is_bundle.then(|| BundleFile::read(input).ok()).flatten();
    let index = bundle.as_ref().map(|bundle| &bundle.index);
    let outcome = super::report(coverage, question, index, Some(&file), terminal);
    for gpu in question.gpus(coverage) {
        let summary = coverage.summary(gpu);
        print_json(input, &file, gpu, &summary, terminal);
        let served = coverage.served(gpu);
        let lacking = served
            .iter()
            .filter(|each| each.is_foreign && each.image.is_none());
        let names: Vec<&str> = lacking.filter_map(|each| each.name).collect();
        if summary.serving > 0 && !names.is_empty() {
            let Summary {
                serving,
                components,
                ..
            } = summary;
            terminal.show_sentence(&format!(
                "{serving} of {components} containers serve {gpu}; these do not: {}.",
                text::short_list(names)
            ));
        }
    }
    outcome
}

fn print_json(input: &Path, file: &str, gpu: Gpu, summary: &Summary, terminal: &mut Terminal) {
    let Summary {
        verdict,
        image,
        min_runtime,
        serving,
        components,
    } = *summary;
    terminal.json(Message::Binary {
        input: LossyPath(input),
        file,
        gpu,
        verdict,
        image,
        min_runtime,
        serving,
        containers: components,
    });
}

/// For each GPU, how many of its vendor's binaries give it what.
fn show_totals(binaries: &[Binary], gpus: &BTreeSet<Gpu>, terminal: &mut Terminal) {
    let mut rows = vec![text::strings([
        "GPU",
        "products",
        "machine code",
        "only PTX",
        "nothing",
    ])];
    for &gpu in gpus {
        let of_vendor = binaries
            .iter()
            .filter(|binary| binary.coverage.has_backend(gpu.backend()));
        let verdicts: Vec<Verdict> = of_vendor
            .map(|binary| binary.coverage.verdict(gpu))
            .collect();
        let count = |kinds: &[Verdict]| match verdicts
            .iter()
            .filter(|verdict| kinds.contains(verdict))
            .count()
        {
            0 => "-".to_owned(),
            count => format!("{count} of {}", verdicts.len()),
        };
        rows.push(vec![
            gpu.to_string(),
            table::products(gpu).unwrap_or_default(),
            count(&[Verdict::Native, Verdict::Compatible]),
            count(&[Verdict::Jit]),
            count(&[Verdict::No]),
        ]);
    }
    terminal.table(
        rows,
        Columns {
            keys: &[0],
            elastic: Some(1),
        },
    );
}

/// Each required GPU must get machine code from some binary.
fn check(input: &Path, binaries: &[Binary], required: &[Gpu]) -> Result<()> {
    let mut unserved = required.to_vec();
    unserved.retain(|gpu| {
        binaries
            .iter()
            .all(|binary| binary.coverage.check(&[*gpu]).is_err())
    });
    if unserved.is_empty() {
        return Ok(());
    }
    let error = Error::check(format!(
        "{} has no machine code for {}",
        input.display(),
        text::list(&unserved)
    ));
    unserved.retain(|gpu| best_verdict(binaries, *gpu) == Verdict::Jit);
    Err(error.notes(
        unserved
            .iter()
            .map(|gpu| format!("{gpu} gets only PTX, which its driver must compile")),
    ))
}
