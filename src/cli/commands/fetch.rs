//! `fetch`: downloads all that the manifests pin, so that a later build needs no network.

use std::path::{Path, PathBuf};

use crate::cli::cargo::dependency_manifests;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::fetch;
use crate::manifest::Manifest;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::text;

pub fn run(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<()> {
    let packages = invocation.kernel_packages()?.into_iter();
    let mut paths: Vec<PathBuf> = packages
        .map(|package| package.manifest_path.clone())
        .collect();
    paths.extend(dependency_manifests(&invocation.options.cargo)?);
    let env = invocation.env();
    let mut count = 0;
    for path in paths {
        let manifest = Manifest::load(&path)?;
        for source in &manifest.fetches {
            let is_pinned_folder = |own: &&str| {
                fetch::folder_of(source, env).is_ok_and(|folder| folder == Path::new(own))
            };
            if let Some(folder) = env.get(&source.name).filter(|own| !is_pinned_folder(own)) {
                terminal.status(
                    "Skipping",
                    format!("{}: it is set to {folder}", source.name),
                );
                continue;
            }
            let folder = fetch::ensure(source, &manifest.root, env, terminal)?;
            terminal.show(&format!("{}={}", source.name, folder.display()));
            count += 1;
        }
    }
    terminal.status(
        "Finished",
        format!("{} on this machine", text::count(count, "source")),
    );
    Ok(())
}
