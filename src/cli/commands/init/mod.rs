//! `init`: adds what a crate lacks, and keeps all that it has.

mod adopt;
mod edit;
mod manifest;
mod prebuilt;
mod rust;
mod sample;
mod source;
mod workflow;

use self::edit::Edit;
use crate::cli::args::Init;

use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, shortened};
use crate::manifest::Manifest;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

pub fn run(invocation: &Invocation<'_>, options: &Init, terminal: &mut Terminal) -> Result<()> {
    let [package] = invocation.workspace()?.selected(&invocation.options.cargo)[..] else {
        return Err(Error::input("`init` takes one package")
            .help("run it in the package's folder, or choose with `-p`"));
    };
    let current = Manifest::load(&package.manifest_path)?;
    let mut document = edit::read_toml(&package.manifest_path)?;

    manifest::add_archs(&mut document, &current, invocation, terminal)?;
    let names_sources = current.sources.is_some() || !current.libraries.is_empty();
    let mut has_kernels = names_sources;
    if !names_sources {
        let adopted = adopt::find(package.root());
        manifest::add_sources(&mut document, &adopted, terminal)?;
        has_kernels = adopted.file_count > 0;
    }

    // All is worked out before anything is written, so a refusal leaves the crate as it was.
    let mut edits = Vec::from_iter(rust::build_script(package, &document, terminal)?);
    let mut root = rust::bundle_module(package, &document, terminal)?;
    let mut launches = false;
    if !has_kernels {
        edits.push(sample::kernel(package));
        if let Some(root) = root.as_mut().filter(|_| current.bindings.is_none())
            && let Some(bindings) = sample::bindings(package, &document, root)?
        {
            edits.push(bindings);
            manifest::add_bindings(&mut document, sample::BINDINGS_PATH)?;
            launches = true;
        }
    }
    edits.extend(root);
    let is_workspace_root = invocation.workspace()?.root == current.root;
    manifest::add_dependencies(
        &mut document,
        options,
        is_workspace_root,
        launches,
        terminal,
    )?;
    edits.insert(
        0,
        Edit {
            path: package.manifest_path.clone(),
            text: document.to_string(),
        },
    );
    let mut changed_files = apply(edits, terminal)?;
    if options.prebuilt {
        changed_files += apply(
            prebuilt::edits(package, options, is_workspace_root, terminal)?,
            terminal,
        )?;
    }
    if options.ci {
        // The workflow follows from the plan, which needs the files above.
        changed_files += apply(
            workflow::edits(invocation, package, options, terminal)?,
            terminal,
        )?;
    }
    let summary = if changed_files == 0 {
        "was set up already"
    } else {
        "is set up; `cargo gpu-build` builds it"
    };
    terminal.status("Finished", format!("`{}` {summary}", package.name));
    Ok(())
}

/// Returns how many files have changed.
fn apply(mut edits: Vec<Edit>, terminal: &mut Terminal) -> Result<usize> {
    edits.retain(Edit::changes_anything);
    for edit in &edits {
        let verb = if edit.path.exists() {
            "Updated"
        } else {
            "Created"
        };
        edit.write()?;
        terminal.status(verb, shortened(&edit.path));
    }
    Ok(edits.len())
}
