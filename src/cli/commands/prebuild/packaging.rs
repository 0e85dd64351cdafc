//! Whether the published crate will hold all that its prebuilt file needs, and fit the registry.

use std::path::{Path, PathBuf};

use gpu_prebuilt::internal::{Base, FETCH_KEY, PrebuiltFile, lock_path};

use crate::cli::cargo::{CargoArgs, Package, Script};
use crate::cli::commands::init::DependencySource;
use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, shortened};
use crate::pipeline::prebuilt::settings;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::hash::sha256_of;
use crate::support::{os, text};

/// The largest crate that crates.io takes.
const REGISTRY_LIMIT: u64 = 10 << 20;

/// Cargo takes every dependency of a published crate from the registry. Our crates are known to be
/// there only if this tool came from there.
pub fn note_unpublished_crates(package: &Package, terminal: &mut Terminal) {
    let is_published = matches!(
        DependencySource::installed(),
        Some(DependencySource::Registry)
    );
    if package.script == Script::Ours && !is_published {
        terminal.note(&format!(
            "`{}` cannot be published until cargo-gpu-build and its crates are; others can depend on it by `git` or `path`",
            package.name
        ));
    }
}

/// Asks cargo itself what the published crate would hold, and how large it would be.
pub fn warn_of_problems(
    invocation: &Invocation<'_>,
    package: &Package,
    path: &Path,
    is_fetched: bool,
    file: &PrebuiltFile,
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
    let in_package = file
        .inputs
        .files
        .keys()
        .filter(|place| place.base == Base::Package);
    let mut left_out: Vec<PathBuf> = in_package
        .map(|place| package.root().join(&place.path))
        .collect();
    if !is_fetched {
        left_out.push(path.to_owned());
    }
    left_out.push(lock_path(path));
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
    // If cargo cannot package the crate yet, use the bundle's size as a lower bound. The bundle is
    // compressed already.
    let size = packaged
        .metadata()
        .or_else(|_| path.metadata())
        .map_or(0, |metadata| metadata.len());
    if size > REGISTRY_LIMIT {
        terminal.warn(format!(
            "the packaged crate is {}, over the registry's limit of 10 MiB",
            text::bytes(size)
        ));
        if !is_fetched {
            print_lines_for_url(package, path, terminal)?;
        }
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

/// Prints what the manifest needs for the prebuilt file to live at a URL.
pub fn print_lines_for_url(package: &Package, path: &Path, terminal: &mut Terminal) -> Result<()> {
    let name = settings::with_slashes(path.strip_prefix(package.root()).unwrap_or(path));
    terminal.note(&format!(
        "upload {name}, and put these lines into Cargo.toml with its address"
    ));
    let exclude = toml_edit::Value::from(format!("/{name}"));
    terminal.show(&format!("[package]\nexclude = [{exclude}]\n"));
    terminal.show(&format!(
        "[package.metadata.gpu.fetch]\n{FETCH_KEY} = {{ url = \"ADDRESS\", sha256 = \"{}\" }}",
        sha256_of(path)?
    ));
    if package.feature_for_source().is_some() {
        terminal.note("the build dependency gpu-prebuilt then needs `features = [\"fetch\"]`");
    } else {
        terminal.note("the build dependency cargo-gpu-build then needs `features = [\"http\"]`");
    }
    Ok(())
}
