//! `compile-commands`: a compilation database, so that clangd understands the kernels.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::build::Session;
use crate::cli::Stop;
use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, json, shortened};
use crate::cli::project::Project;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, text};
use crate::toolchain::HostTools;

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Kernel {
        directory: String,
        file: String,
        arguments: Vec<String>,
    },
    /// An entry that the file had already, for a source that is not ours.
    Kept(Value),
}

pub fn run(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<(), Stop> {
    let mut entries = Vec::new();
    let mut sources = BTreeSet::new();
    for package in invocation.packages_to_plan()? {
        let project = Project::load_to_build(invocation, package, terminal)?;
        project.planned.fetch(terminal)?;
        let plan = project.plan();
        let session = Session::open(
            &invocation.machine,
            &plan.root,
            &project.manifest().toolchains,
            Some(&invocation.fallback_cache()?),
        )?;
        let host = HostTools::default();
        for unit in plan.units() {
            let file = plan.root.join(&unit.source).display().to_string();
            // An editor shows a file one way, so its first target stands for the rest.
            if sources.insert(file.clone()) {
                let selected = session
                    .toolchains
                    .select(unit.target.backend(), None, terminal)?;
                let arguments = selected
                    .toolchain
                    .editor_command(unit, &session.job_context(plan, &host))?;
                entries.push(Entry::Kernel {
                    directory: plan.root.display().to_string(),
                    file,
                    arguments,
                });
            }
        }
    }

    let path = invocation.workspace()?.root.join("compile_commands.json");
    for entry in earlier_entries(&path)? {
        if entry["file"]
            .as_str()
            .is_none_or(|file| !sources.contains(file))
        {
            entries.push(Entry::Kept(entry));
        }
    }
    files::write_if_changed(&path, &json::to_file_contents(&entries)?)?;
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

fn earlier_entries(path: &Path) -> Result<Vec<Value>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    serde_json::from_slice(&fs_err::read(path)?).map_err(|error| {
        Error::input(format!(
            "{} is not a compilation database: {error}",
            path.display()
        ))
    })
}
