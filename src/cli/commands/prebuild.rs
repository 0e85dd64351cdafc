//! `prebuild`: the bundle, written into the crate so that its users need no compiler.

use std::path::{Path, PathBuf};

use super::release;
use crate::cli::Stop;
use crate::cli::cargo::{CargoArgs, Package};
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::Project;
use crate::image::gpub::BundleFile;
use crate::manifest::Manifest;
use crate::plan::prebuilt;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, os, text};

/// The largest crate that crates.io takes.
const REGISTRY_LIMIT: u64 = 10 << 20;

pub fn run(
    invocation: &Invocation<'_>,
    only_check: bool,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let mut has_found = false;
    for package in invocation.packages_to_plan()? {
        let Some(file) = Manifest::load(&package.manifest_path)?.prebuilt else {
            continue;
        };
        has_found = true;
        let path = package.root().join(file);
        let mut project = release::plan(invocation, package, terminal)?;
        if let Some(library) = project.plan().libraries.first() {
            let message = format!(
                "the library `{}` cannot be prebuilt: it is host code",
                library.name
            );
            return Err(Error::input(message)
                .help("give it a `feature` that is off by default")
                .into());
        }
        let bundle = if only_check {
            check(&project, &path, terminal)?
        } else {
            write(invocation, &mut project, &path, terminal)?
        };
        if package.is_publishable {
            warn_of_packaging(invocation, package, &path, &bundle, terminal)?;
        }
        terminal.json(Message::Bundle {
            package: &package.name,
            path: LossyPath(&path),
        });
    }
    if !has_found {
        let error = Error::input("the manifest does not say where the bundle goes")
            .help(r#"add `prebuilt = "kernels/prebuilt.gpub"` under [package.metadata.gpu]"#);
        return Err(error.into());
    }
    Ok(())
}

fn write(
    invocation: &Invocation<'_>,
    project: &mut Project<'_>,
    path: &Path,
    terminal: &mut Terminal,
) -> Result<BundleFile> {
    let outputs = release::build(invocation, project, false, terminal)?;
    let mut inputs = outputs.dependencies.user_files()?;
    // A build that takes this bundle compiles nothing to hold the bindings against.
    let plan = project.plan();
    inputs.extend(plan.bindings.iter().map(|file| plan.root.join(file)));
    let properties = prebuilt::provenance(plan, inputs.iter().map(PathBuf::as_path));
    let bundle = outputs.bundle.with_properties(properties)?;
    release::check_size(&bundle, project.manifest())?;
    let has_written = files::write_if_changed(path, &bundle.bytes)?;
    let images = text::count(bundle.index.images.len(), "image");
    let size = text::bytes(bundle.bytes.len() as u64);
    terminal.status(
        if has_written { "Wrote" } else { "Fresh" },
        format!("{} ({images}, {size})", shortened(path)),
    );
    Ok(bundle)
}

fn check(project: &Project<'_>, path: &Path, terminal: &mut Terminal) -> Result<BundleFile> {
    const SHOWN_REASONS: usize = 20;
    let stale = |reasons: Vec<String>| {
        Error::check(format!("{} is not up to date", shortened(path)))
            .notes(reasons.into_iter().take(SHOWN_REASONS))
            .help("run `cargo gpu-build prebuild`")
    };
    let bundle = read_intact(path).map_err(|error| stale(vec![error.message().to_owned()]))?;
    let differences = prebuilt::differences(&bundle.index, project.plan());
    if !differences.is_empty() {
        return Err(stale(differences));
    }
    release::check_size(&bundle, project.manifest())?;
    terminal.status("Fresh", shortened(path));
    Ok(bundle)
}

fn read_intact(path: &Path) -> Result<BundleFile> {
    let bundle = BundleFile::read(path)?;
    bundle.for_each_image(|_| true, |_, _| Ok(()))?;
    Ok(bundle)
}

/// Asks cargo itself what the published crate would hold, and how large it would be.
fn warn_of_packaging(
    invocation: &Invocation<'_>,
    package: &Package,
    path: &Path,
    bundle: &BundleFile,
    terminal: &mut Terminal,
) -> Result<()> {
    let target_dir = invocation.machine.scratch.folder()?;
    let Some(listing) = cargo_package(invocation, package, "--list", &target_dir) else {
        terminal.warn(
            "`cargo package --list` fails, so the published crate cannot be checked".to_owned(),
        );
        return Ok(());
    };
    let listed: Vec<PathBuf> = listing
        .lines()
        .filter_map(|line| os::real_path(package.root().join(line)).ok())
        .collect();
    let mut left_out = prebuilt::package_files(&bundle.index, package.root());
    left_out.push(path.to_owned());
    left_out.retain(|file| {
        file.is_file() && os::real_path(file).is_ok_and(|real| !listed.contains(&real))
    });
    if !left_out.is_empty() {
        terminal.warn(format!(
            "`cargo package` would leave out {}; check `include`, `exclude` and .gitignore",
            text::short_list(left_out.iter().map(|file| shortened(file)))
        ));
    }

    cargo_package(invocation, package, "--no-verify", &target_dir);
    let packaged = target_dir.join(format!(
        "package/{}-{}.crate",
        package.name, package.version
    ));
    // Where cargo cannot package the crate yet, the bundle is a lower bound: it does not compress.
    let size = packaged
        .metadata()
        .map_or(bundle.bytes.len() as u64, |metadata| metadata.len());
    if size > REGISTRY_LIMIT {
        terminal.warn(format!(
            "the packaged crate is {}, over the registry's limit of 10 MiB",
            text::bytes(size)
        ));
    }
    Ok(())
}

/// Returns what `cargo package` prints, if it succeeds.
fn cargo_package(
    invocation: &Invocation<'_>,
    package: &Package,
    mode: &str,
    target_dir: &Path,
) -> Option<String> {
    let args = CargoArgs::default()
        .words([
            "package",
            mode,
            "--allow-dirty",
            "--exclude-lockfile",
            "--quiet",
        ])
        .words(CargoArgs::for_any_command(&invocation.options.cargo).0)
        .option("--package", [&package.name])
        .option("--manifest-path", [&package.manifest_path])
        .option("--target-dir", [target_dir]);
    duct::cmd(invocation.cargo_program(), args.0)
        .stderr_null()
        .read()
        .ok()
}
