//! Shows what compilers said, with each message once for all the targets that share it, and turns
//! the failed jobs into one error.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use gpu_bundle::Target;
use gpu_bundle::internal::Kind;

use super::compile::Finished;
use super::library::LibraryJobs;
use crate::engine::{Cause, Results};
use crate::image::nvidia;
use crate::job::{Job, Part};
use crate::plan::Plan;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::{Diagnostic, Event, Reporter};
use crate::support::text;
use crate::toolchain::{self, messages};

pub fn report(finished: &Finished<'_>, reporter: &mut dyn Reporter) -> Result<()> {
    let Finished { jobs, results, .. } = finished;
    let plan = &finished.resolved.package.plan;
    let probe = &finished.session.toolchains.probe;
    // Compilers blame anything but the disk when their temporary files do not fit.
    if results.faults().next().is_some() {
        probe.scratch.check_space()?;
    }
    // If even an empty kernel fails, the installation is at fault, and the messages would mislead.
    for selected in &jobs.toolchains {
        let identity = selected.toolchain.compiler().identity;
        let has_rejected = results.faults().any(|(job, fault)| {
            job.recipe.compiler.identity == identity && fault.cause == Cause::Rejected
        });
        if has_rejected {
            selected
                .toolchain
                .self_test(probe)
                .map_err(|error| selected.explain(error))?;
        }
    }

    warn_of_workers(results, reporter);
    let mut merged = MergedDiagnostics::default();
    for (job, log) in results.successes() {
        merged.add(job, log, false);
    }
    for (job, fault) in results.faults() {
        merged.add(job, &fault.log, true);
    }
    for mut diagnostic in merged.diagnostics {
        diagnostic.package_folder = plan.root.display().to_string();
        reporter.report(Event::Diagnostic(diagnostic));
    }

    match results.faults().next() {
        None => Ok(()),
        Some((job, fault)) if fault.error.kind() == ErrorKind::Compiler => {
            let message = format!(
                "could not compile {} in `{}`",
                failed_sources(results),
                plan.package
            );
            let error = fault.error.clone().context(message);
            Err(match fault.cause {
                Cause::Rejected if lacks_a_definition(job, &fault.log) => error
                    .help("if another library defines it, name that library's archive in `link`"),
                Cause::Rejected if is_unlinked(job, &fault.log) => {
                    suggest_rdc(error, job, &jobs.libraries)
                }
                Cause::Rejected if fault.log.contains(nvidia::SIGN_OF_NON_ASCII) => {
                    error.help(nvidia::HELP_FOR_NON_ASCII)
                }
                Cause::Rejected => {
                    let error = explain_unread_variable(error, job, plan);
                    suggest_port(suggest_rule(error, job, results), results)
                }
                Cause::Other => error.notes(odd_flags(job, results)),
                Cause::OutOfMemory | Cause::Abnormal => error,
            })
        }
        Some((_, fault)) => Err(fault.error.clone()),
    }
}

/// A broken farm tends to fail every job in the same way, so only the first message is shown.
fn warn_of_workers(results: &Results, reporter: &mut dyn Reporter) {
    const SHOWN_LINES: usize = 4;
    let Some((_, log)) = results.worker_failures().next() else {
        return;
    };
    let jobs = text::short_list(results.worker_failures().map(|(job, _)| job.label()));
    let start = Vec::from_iter(log.lines().take(SHOWN_LINES)).join("\n");
    reporter.warn(format!(
        "the build farm could not compile {jobs}, so this machine did\n{start}"
    ));
}

fn failed_sources(results: &Results) -> String {
    const SHOWN: usize = 4;
    let mut parts_by_source: BTreeMap<&str, Vec<Part>> = BTreeMap::new();
    for (job, _) in results.faults() {
        parts_by_source
            .entry(&job.source)
            .or_default()
            .extend(&job.parts);
    }
    let sources = parts_by_source.into_iter().take(SHOWN);
    let clauses: Vec<String> = sources
        .map(|(source, parts)| format!("{source} for {}", text::short_list(parts)))
        .collect();
    clauses.join("; ")
}

/// Where an output is not as it should be, a flag that we know nothing of is the likely cause.
fn odd_flags(job: &Job, results: &Results) -> BTreeSet<String> {
    let inputs = job
        .recipe
        .inputs
        .iter()
        .map(|(_, file)| &results.jobs[file.job]);
    let jobs = inputs.chain([job]);
    jobs.filter_map(|job| job.recipe.obstacle.clone()).collect()
}

/// Whether a device link failed for a symbol that none of its inputs defines.
fn lacks_a_definition(job: &Job, log: &str) -> bool {
    let signs = ["Undefined reference to", "error: undefined "];
    matches!(job.parts[..], [Part::Link(_) | Part::LinkAndCompile(_)])
        && text::contains_any(log, &signs)
}

/// Whether a job failed for a reference to another source's device code.
fn is_unlinked(job: &Job, log: &str) -> bool {
    let signs = toolchain::vendor(job.recipe.compiler.backend).signs_of_unlinked_code;
    let mut errors = messages::split(log)
        .into_iter()
        .filter(|message| !message.is_warning());
    errors.any(|message| text::contains_any(&message.0, signs))
}

fn suggest_rdc(error: Error, failed: &Job, libraries: &[LibraryJobs<'_>]) -> Error {
    match libraries
        .iter()
        .find(|library| library.has_source(&failed.source))
    {
        Some(library) => error.help(library.rdc_help()),
        None if failed.targets().next().is_none() => error,
        None => error.help(
            "a module is compiled alone; include the definition, or put the sources in a library \
             with `rdc = true`",
        ),
    }
}

/// `${NAME}` is filled in for `flags` but not for `defines`, and a compiler's errors do not show that.
fn explain_unread_variable(error: Error, failed: &Job, plan: &Plan) -> Error {
    let mut defines = plan
        .units()
        .filter(|unit| *unit.source == *Path::new(&failed.source))
        .flat_map(|unit| &unit.settings.defines);
    match defines.find(|(_, value)| value.contains("${")) {
        Some((name, value)) => error.help(format!(
            "`defines` does not read variables, so the compiler got `{value}` as the value of \
             `{name}`; to read one, move the macro to `flags`, as {:?}",
            format!("-D{name}={value}")
        )),
        None => error,
    }
}

/// A source that was written for one vendor fails on the other in ways that have a usual cure.
fn suggest_port(error: Error, results: &Results) -> Error {
    let helps = results.faults().flat_map(|(job, fault)| {
        (toolchain::vendor(job.recipe.compiler.backend).porting_helps)(&fault.log)
    });
    BTreeSet::from_iter(helps)
        .into_iter()
        .fold(error, Error::help)
}

/// A source that builds for a vendor's newer targets and not for its older ones may just need to
/// say so.
fn suggest_rule(error: Error, failed: &Job, results: &Results) -> Error {
    let is_of_source = |job: &&Job| job.source == failed.source;
    let successes = results.successes().map(|(job, _)| job);
    let working: Vec<Target> = successes
        .filter(is_of_source)
        .flat_map(Job::targets)
        .collect();
    let failures: Vec<&Job> = results
        .faults()
        .map(|(job, _)| job)
        .filter(is_of_source)
        .collect();
    let is_outdone = |old: Target| working.iter().any(|new| may_be_newer(*new, old));
    let needs_newer =
        |job: &&Job| !job.parts.contains(&Part::Host) && job.targets().any(is_outdone);
    if !failures.iter().all(needs_newer) {
        return error;
    }
    let working = working.iter().map(|target| format!("\"{target}\""));
    error.help(format!(
        "if it needs newer hardware, add a [[package.metadata.gpu.rule]] with sources = [{:?}] \
         and only = [{}]",
        failed.source,
        text::list(working)
    ))
}

/// AMD's processors have no order, and each family has instructions that others lack.
fn may_be_newer(new: Target, old: Target) -> bool {
    match (new.kind(), old.kind()) {
        (Kind::Cubin(new) | Kind::Ptx(new), Kind::Cubin(old) | Kind::Ptx(old)) => new > old,
        (Kind::Amd(new), Kind::Amd(old)) => new.processor != old.processor,
        _ => false,
    }
}

#[derive(Default)]
struct MergedDiagnostics {
    diagnostics: Vec<Diagnostic>,
    position_of_gist: HashMap<String, usize>,
}

impl MergedDiagnostics {
    fn add(&mut self, job: &Job, log: &str, has_failed: bool) {
        for message in messages::split(log) {
            let position = *self
                .position_of_gist
                .entry(message.identity())
                .or_insert_with(|| {
                    self.diagnostics.push(Diagnostic {
                        package_folder: String::new(),
                        source: job.source.clone(),
                        targets: Vec::new(),
                        is_error: has_failed && !message.is_warning(),
                        text: message.0,
                    });
                    self.diagnostics.len() - 1
                });
            let targets = &mut self.diagnostics[position].targets;
            for part in text::strings(&job.parts) {
                if !targets.contains(&part) {
                    targets.push(part);
                }
            }
        }
    }
}
