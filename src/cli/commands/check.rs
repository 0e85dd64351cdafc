//! `check`, `clippy` and `doc`: that cargo command, with only the kernels' front end run.

use super::build::request_missed_reruns;
use super::kernels_only;
use crate::cli::Stop;
use crate::cli::args::Check;
use crate::cli::cargo::{Cargo, Script};
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::pipeline::handover::CHECK_VARIABLE;
use crate::support::event::Reporter;

#[derive(Clone, Copy, PartialEq)]
pub enum Checker {
    Check,
    Clippy,
    Doc,
}

pub fn run(
    invocation: &Invocation<'_>,
    checker: Checker,
    options: &Check,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let packages = invocation.kernel_packages_for_cargo()?;
    let has_no_script = !packages.is_empty()
        && packages
            .iter()
            .all(|package| package.script != Script::Ours);
    if options.kernels_only || has_no_script {
        kernels_only::check(invocation, terminal)?;
    }
    if options.kernels_only {
        return Ok(());
    }

    let mut cargo = Cargo::new(invocation, terminal)?;
    // The first comma keeps an empty list from counting as unset.
    let names: String = packages
        .iter()
        .map(|package| format!(",{}", package.name))
        .collect();
    cargo.set(CHECK_VARIABLE, format!(",{names}"));
    // Use a separate target folder. Otherwise each check would make the next build run the scripts
    // and rustc again.
    let own_folder = invocation.gpu_folder()?.join("check");
    let mut args = invocation.cargo_args()?;
    if checker == Checker::Doc {
        // The pages stay where users look for them.
        cargo.set("CARGO_BUILD_BUILD_DIR", own_folder.display().to_string());
    } else {
        args = args
            .without("--target-dir")
            .option("--target-dir", [own_folder]);
    }
    let args = args
        .selecting(&options.selection)
        .flag("--keep-going", invocation.options.cargo.keep_going)
        .flag("--no-deps", options.no_deps)
        .flag("--open", options.open)
        .flag("--document-private-items", options.document_private_items)
        .flag("--", !options.trailing.is_empty())
        .words(&options.trailing);
    let command = match checker {
        Checker::Check => "check",
        Checker::Clippy => "clippy",
        Checker::Doc => "doc",
    };
    let mut scripts = cargo.build(command, &args, terminal)?;
    if request_missed_reruns(&scripts, invocation.env(), terminal)? {
        scripts = cargo.build(command, &args, terminal)?;
    }
    for report in scripts.iter().filter_map(|script| script.out_dir.report()) {
        if report.listener.as_deref() != Some(cargo.listener_folder()) {
            for event in report.standing_events {
                terminal.report(event);
            }
        }
    }
    Ok(())
}
