//! `--dry-run`: which source is built for which target, and why any pair is not.

use std::path::Path;

use gpu_bundle::Target;

use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Columns, Terminal};
use crate::cli::project::Project;
use crate::exec::process;
use crate::plan::{Plan, Row, Settings, Unit};
use crate::support::error::Result;
use crate::support::text;
use crate::toolchain;

pub fn run(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<()> {
    for package in invocation.packages_to_plan()? {
        let project = Project::load_to_show(invocation, package, terminal)?;
        let plan = project.plan();
        show(plan, terminal);
        if invocation.options.output.verbose > 0 {
            show_settings(plan, terminal);
        }
        // A flag may name a file in a folder that is not known or not fetched yet.
        if plan.variables.are_all_at_hand() {
            toolchain::check_flags(plan, invocation.env())?;
        }
    }
    Ok(())
}

fn show(plan: &Plan, terminal: &mut Terminal) {
    let targets = plan.all_targets();
    let mut table = vec![[vec![plan.package.clone()], text::strings(&targets)].concat()];
    let mut footnotes = Footnotes::default();
    for (name, row) in named_rows(plan) {
        let mut cells = vec![name.clone()];
        for &target in &targets {
            let unit = row.units.iter().find(|unit| unit.target == target);
            let source = unit.map(|unit| LossyPath(&unit.source));
            let gap = gap_of(row, target);
            cells.push(match (&source, gap) {
                (Some(_), _) => "build".to_owned(),
                (None, Some(reason)) => format!("- [{}]", footnotes.number_of(reason)),
                (None, None) => "-".to_owned(),
            });
            if source.is_some() || gap.is_some() {
                terminal.json(Message::Plan {
                    package: &plan.package,
                    module: &name,
                    target,
                    source,
                    gap,
                    settings: unit.map(|unit| unit.settings.words()),
                });
            }
        }
        table.push(cells);
    }
    terminal.table(table, Columns::keys(&[0]));
    for library in &plan.libraries {
        for source in &library.plain_sources {
            terminal.show(&format!(
                "{}: {} is built for the host alone",
                library.name,
                source.path.display()
            ));
        }
    }
    for (number, reason) in (1..).zip(footnotes.0) {
        terminal.show(&format!("[{number}] {reason}"));
    }
}

/// One line for each source and set of settings, with the jobs that share it.
fn show_settings(plan: &Plan, terminal: &mut Terminal) {
    let mut show = |source: &Path, jobs: Vec<(String, Vec<String>)>| {
        for group in jobs.chunk_by(|a, b| a.1 == b.1) {
            let parts = text::list(group.iter().map(|(part, _)| part));
            let words = text::strings(group[0].1.iter().map(|word| process::quote(word)));
            let line = format!("{} [{parts}]: {}", source.display(), words.join(" "));
            terminal.show(line.trim_end_matches([':', ' ']));
        }
    };
    let of_units = |units: &[Unit]| -> Vec<(String, Vec<String>)> {
        units
            .iter()
            .map(|unit| (unit.target.to_string(), unit.settings.words()))
            .collect()
    };
    for module in &plan.modules {
        for units in module.row.units.chunk_by(|a, b| a.source == b.source) {
            show(&units[0].source, of_units(units));
        }
    }
    for library in &plan.libraries {
        let of_host = |settings: &Settings| {
            (
                "host".to_owned(),
                [settings.words(), library.host_flags.clone()].concat(),
            )
        };
        for source in library.built_sources() {
            let mut jobs = of_units(&source.row.units);
            jobs.push(of_host(&source.host_settings));
            show(&source.path, jobs);
        }
        for source in &library.plain_sources {
            show(&source.path, vec![of_host(&source.host_settings)]);
        }
    }
}

fn named_rows(plan: &Plan) -> Vec<(String, &Row)> {
    let mut rows = Vec::new();
    for module in &plan.modules {
        rows.push((module.name.clone(), &module.row));
    }
    for library in &plan.libraries {
        for source in &library.sources {
            rows.push((
                format!("{}: {}", library.name, source.path.display()),
                &source.row,
            ));
        }
    }
    rows
}

fn gap_of(row: &Row, target: Target) -> Option<&str> {
    let gap = row.gaps.iter().find(|gap| gap.target == target)?;
    Some(&gap.reason)
}

#[derive(Default)]
struct Footnotes<'a>(Vec<&'a str>);

impl<'a> Footnotes<'a> {
    fn number_of(&mut self, text: &'a str) -> usize {
        if let Some(position) = self.0.iter().position(|known| *known == text) {
            return position + 1;
        }
        self.0.push(text);
        self.0.len()
    }
}
