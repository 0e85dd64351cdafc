//! `--dry-run`: which source is built for which target, and why any pair is not.

mod settings;

use gpu_bundle::Target;

use crate::cli::args::BuildOptions;
use crate::cli::cargo::{Package, Script};
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Columns, Terminal};
use crate::cli::project::Project;
use crate::pipeline::prebuilt::Fit;
use crate::pipeline::resolve::{self, Resolved};
use crate::pipeline::{Goal, Shard};
use crate::plan::{LinkedLibrary, Row};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::text;
use crate::toolchain::OptionValues;

/// One module, or one source of a library.
struct NamedRow<'a> {
    name: String,
    row: &'a Row,
    /// What becomes of its units: `build`, `prebuilt` or `stub`.
    action: &'static str,
}

pub fn run(
    invocation: &Invocation<'_>,
    options: &BuildOptions,
    terminal: &mut Terminal,
) -> Result<()> {
    for package in invocation.packages_to_plan()? {
        let project = Project::load_with_known_variables(invocation, package, terminal)?;
        let goal = goal_without_dry_run(invocation, options, package);
        let resolved = resolve::preview(&project.planned, goal, terminal)?;
        project.warn_of_unknowns(terminal);
        warn_of_absent_archives(&resolved, terminal);
        let plan = &resolved.package.plan;
        // The flags cannot be read if one names a file that is not fetched yet.
        let values = OptionValues::of(plan, invocation.env()).unwrap_or_default();
        show(&resolved, &values, terminal);
        for note in notes(&resolved) {
            terminal.note(&note);
        }
        let is_verbose = invocation.options.output.verbose > 0;
        settings::show(plan, &values, invocation.env(), is_verbose, terminal);
    }
    Ok(())
}

fn goal_without_dry_run(
    invocation: &Invocation<'_>,
    options: &BuildOptions,
    package: &Package,
) -> Goal {
    match options.shard {
        Some(shard) => Goal::Shard(shard),
        None if invocation.is_stub() => Goal::Stub,
        None if options.kernels_only || package.script != Script::Ours => Goal::Build,
        None => Goal::Embed,
    }
}

/// An absent archive is no error here, since the user or the build script may still make it.
fn warn_of_absent_archives(resolved: &Resolved<'_>, terminal: &mut Terminal) {
    let plan = &resolved.package.plan;
    let is_linked = resolved.goal != Goal::Stub && !matches!(resolved.prebuilt, Fit::Whole(_));
    if !is_linked || !plan.variables.are_all_available() {
        return;
    }
    for library in &plan.libraries {
        for link in &library.link {
            if let LinkedLibrary::Archive(path) = &link.library
                && !path.is_file()
            {
                terminal.warn(format!(
                    "the library `{}` links {}, which does not exist yet; a build fails without it",
                    library.name,
                    path.display()
                ));
            }
        }
    }
}

/// What the table cannot show.
fn notes(resolved: &Resolved<'_>) -> Vec<String> {
    let plan = &resolved.package.plan;
    let mut notes = Vec::from_iter(resolved.prebuilt.why_unusable());
    if plan.only_lists_targets {
        notes.push(format!(
            "`{}` has no sources, so only its build script knows what is built for these targets",
            plan.package
        ));
    } else if !plan.has_work() {
        notes.push(format!("`{}` has nothing to build", plan.package));
    } else if let Goal::Shard(Shard {
        count: count @ 2.., ..
    }) = resolved.goal
    {
        notes.push(format!(
            "this is what all {count} shards build together; a dry run cannot tell which part each \
             one gets"
        ));
    }
    notes
}

fn show(resolved: &Resolved<'_>, values: &OptionValues, terminal: &mut Terminal) {
    let plan = &resolved.package.plan;
    let targets = plan.all_targets();
    let mut table = vec![[vec![plan.package.clone()], text::strings(&targets)].concat()];
    let mut footnotes = Footnotes::default();
    for NamedRow { name, row, action } in named_rows(resolved) {
        let mut cells = vec![name.clone()];
        for &target in &targets {
            let unit = row.units.iter().find(|unit| unit.target == target);
            let source = unit.map(|unit| LossyPath(&unit.source));
            let gap = gap_of(row, target);
            cells.push(match (&source, gap) {
                (Some(_), _) => action.to_owned(),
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
                    action: unit.map(|_| action),
                    settings: unit.map(|unit| values.split(unit.settings.words())),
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

fn named_rows<'a>(resolved: &'a Resolved<'_>) -> Vec<NamedRow<'a>> {
    let plan = &resolved.package.plan;
    let (for_modules, for_libraries) = match resolved.prebuilt {
        _ if resolved.goal == Goal::Stub => ("stub", "stub"),
        Fit::Whole(_) => ("prebuilt", "prebuilt"),
        Fit::ModulesOnly(..) => ("prebuilt", "build"),
        Fit::Unused | Fit::Stale(_) => ("build", "build"),
    };
    let mut rows = Vec::new();
    for module in &plan.modules {
        rows.push(NamedRow {
            name: module.name.clone(),
            row: &module.row,
            action: for_modules,
        });
    }
    for library in &plan.libraries {
        rows.extend(library.sources.iter().map(|source| NamedRow {
            name: format!("{}: {}", library.name, source.path.display()),
            row: &source.row,
            action: for_libraries,
        }));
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
