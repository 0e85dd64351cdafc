//! `compile-commands`: a compilation database, so that clangd understands the kernels.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cli::Stop;
use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, json, shortened};
use crate::cli::project::Project;
use crate::pipeline::Session;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{owned, text};
use crate::toolchain::HostTools;

pub fn run(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<(), Stop> {
    let mut entries = Vec::new();
    let mut sources = BTreeSet::new();
    for package in invocation.packages_to_plan()? {
        let project = Project::load_to_build(invocation, package, terminal)?;
        project.planned.fetch(terminal)?;
        let plan = project.plan();
        let session = Session::for_package(&project.planned, &invocation.build_options()?)?;
        let host = HostTools::default();
        for unit in plan.units() {
            let file = plan.root.join(&unit.source).display().to_string();
            // An editor uses one command for each file, so take the file's first target.
            if sources.insert(file.clone()) {
                let selected = session
                    .toolchains
                    .select(unit.target.backend(), None, terminal)?;
                let arguments = selected
                    .toolchain
                    .editor_command(unit, &session.job_context(plan, &host))?;
                let directory = plan.root.display().to_string();
                entries
                    .push(json!({ "directory": directory, "file": file, "arguments": arguments }));
            }
        }
    }

    let path = invocation.workspace()?.root.join("compile_commands.json");
    let earlier = if path.exists() {
        fs_err::read(&path)?
    } else {
        Vec::new()
    };
    for entry in parse(&earlier).map_err(|why| {
        Error::input(format!("{} is not a compilation database", path.display()))
            .note(why)
            .help("fix or remove the file, and run the command again")
    })? {
        let is_renewed = entry["file"]
            .as_str()
            .is_some_and(|file| sources.contains(file));
        // Keep the entries of other tools and other packages.
        if !is_renewed || !is_ours(&entry) {
            entries.push(entry);
        }
    }
    owned::write(&path, &json::to_file_contents(&entries)?, |old| {
        old == earlier
    })?;
    terminal.status(
        "Wrote",
        format!(
            "{} for {}",
            shortened(&path),
            text::count(sources.len(), "source")
        ),
    );
    Ok(())
}

fn parse(contents: &[u8]) -> Result<Vec<Value>, String> {
    let contents = contents
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(contents);
    if contents.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    let entries: Vec<Value> =
        serde_json::from_slice(contents).map_err(|error| error.to_string())?;
    match entries.iter().position(|entry| !entry["file"].is_string()) {
        Some(index) => Err(format!("entry {} has no `file`", index + 1)),
        None => Ok(entries),
    }
}

/// Recognises our entries by their flags, since the format allows no extra key. A build system's
/// entry compiles the file, while ours only checks the syntax of its device code.
fn is_ours(entry: &Value) -> bool {
    entry["arguments"].as_array().is_some_and(|words| {
        words.contains(&"--cuda-device-only".into())
            && words
                .iter()
                .nth_back(1)
                .is_some_and(|word| word == "-fsyntax-only")
    })
}
