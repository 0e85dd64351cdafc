//! `init`: adds what a crate lacks, and keeps all that it has.

mod adopt;
mod code;
mod dependencies;
mod edit;
mod manifest;
mod prebuilt;
mod root;
mod sample;
mod script;
mod source;
mod sources;
mod workflow;

use self::edit::Edit;
use self::root::Root;
pub use self::source::DependencySource;
use crate::cli::args::Init;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::manifest::Manifest;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

pub fn run(invocation: &Invocation<'_>, options: &Init, terminal: &mut Terminal) -> Result<()> {
    let [package] = invocation.workspace()?.selected(&invocation.options.cargo)[..] else {
        return Err(Error::input("`init` takes one package")
            .help("run it in the package's folder, or choose with `-p`"));
    };
    let current = Manifest::load(&package.manifest_path)?;
    let ci = (options.ci).then(|| workflow::Setup::find(invocation, options));
    let ci = ci.transpose()?;
    let mut manifest_edit = Edit::open(&package.manifest_path)?;
    let mut document = manifest_edit.toml()?;

    let backends = manifest::add_archs(&mut document, &current, invocation, terminal)?;
    let found = if current.sources.is_some() || !current.libraries.is_empty() {
        sources::Outcome {
            has_kernels: true,
            ..sources::Outcome::default()
        }
    } else {
        sources::add(
            &mut document,
            package,
            &current,
            &backends,
            options.treat_as,
            invocation,
            terminal,
        )?
    };
    let (has_kernels, uses_cmake) = (found.has_kernels, found.cmake_script.is_some());

    // All is worked out before anything is written, so a refusal leaves the crate as it was.
    let mut script = match found.cmake_script {
        Some(script) => script,
        None => script::with_call(package, &document, terminal)?,
    };
    let mut root = Root::with_bundle(package)?;
    let mut edits = Vec::new();
    let mut launches = false;
    if !has_kernels {
        edits.push(sample::kernel(package)?);
        if let Some(root) = root.as_mut().filter(|_| current.bindings.is_none())
            && let Some(bindings) = sample::bindings(package, &document, root, terminal)?
        {
            edits.push(bindings);
            manifest::add_bindings(&mut document, sample::BINDINGS_PATH)?;
            launches = true;
        }
    }
    if !has_kernels || options.portable {
        edits.extend(sample::header(package)?);
        if !found.are_beside_the_header {
            manifest::add_include(&mut document, terminal)?;
        }
    }
    edits.extend(root.map(|root| root.edit));
    let source = || DependencySource::for_workspace(invocation.workspace()?, options);
    let mut adds_dependencies =
        manifest::add_dependencies(&mut document, source, launches, uses_cmake)?;
    if !adds_dependencies && !options.ci && (options.git.is_some() || options.path.is_some()) {
        terminal.note(
            "the dependencies on this tool are kept; to get them from another place, change their \
             `path` or `git` in Cargo.toml",
        );
    }
    if options.prebuilt {
        adds_dependencies |= prebuilt::add(&mut document, &mut script, source, terminal)?;
    }
    if adds_dependencies {
        let source = source()?;
        let workspace = &invocation.workspace()?.root;
        if *workspace == current.root {
            manifest::add_patches(&mut document, &source)?;
        } else {
            let mut edit = Edit::open(&workspace.join("Cargo.toml"))?;
            let mut document = edit.toml()?;
            manifest::add_patches(&mut document, &source)?;
            edit.set_toml(&document)?;
            edits.push(edit);
        }
    }
    manifest_edit.set_toml(&document)?;
    edits.splice(..0, [manifest_edit, script]);
    let mut changed_files = edit::apply(&edits, terminal)?;
    if let Some(setup) = ci {
        // The workflow follows from the plan, which needs the files above.
        changed_files += workflow::write(setup, invocation, package, terminal)?;
    }
    let summary = match found.feature {
        _ if changed_files == 0 => "was set up already".to_owned(),
        Some(name) => format!("is set up; `cargo gpu-build --features {name}` builds it"),
        None => "is set up; `cargo gpu-build` builds it".to_owned(),
    };
    terminal.status("Finished", format!("`{}` {summary}", package.name));
    if launches {
        terminal.note("`cargo gpu-build run --emulate` runs and checks its kernel with no GPU");
    }
    Ok(())
}
