//! `prebuild`: the bundle and the libraries, written into the crate so that its users need no
//! compiler.

mod packaging;
mod save;

use std::path::Path;

use gpu_prebuilt::internal::{FETCH_KEY, Link, PrebuiltFile, lock_path};

use super::release;
use crate::cli::Stop;
use crate::cli::cargo::rustc;
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::Project;
use crate::image::gpub::{self, BundleFile};
use crate::manifest::{Manifest, Pin};
use crate::pipeline::goals;
use crate::pipeline::measure::Measured;
use crate::pipeline::prebuilt::locate;
use crate::pipeline::prebuilt::make::hosts::Hosts;
use crate::pipeline::prebuilt::make::lock;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::hash::sha256_of;
use crate::support::text;

pub fn run(
    invocation: &Invocation<'_>,
    only_check: bool,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let mut has_found = false;
    for package in invocation.packages_to_plan()? {
        let Some(name) = Manifest::load(&package.manifest_path)?.prebuilt else {
            continue;
        };
        has_found = true;
        let path = package.root().join(name);
        let project = release::plan(invocation, package, terminal)?;
        let hosts = Hosts {
            package: &project.planned,
            platform_of: &|triple| rustc::platform(Some(triple), invocation.env()),
        };
        let file = if only_check {
            check(&project, &hosts, &path, terminal)?
        } else {
            write(&project, &hosts, &path, terminal)?
        };
        if package.is_publishable {
            let is_fetched = pinned_hash(project.manifest()).is_some();
            packaging::warn_of_problems(invocation, package, &path, is_fetched, &file, terminal)?;
            if !only_check {
                packaging::note_unpublished_crates(package, terminal);
            }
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
    project: &Project<'_>,
    hosts: &Hosts<'_, '_>,
    path: &Path,
    terminal: &mut Terminal,
) -> Result<PrebuiltFile> {
    let mut file = project.run(goals::prebuild, terminal)?;
    announce_libraries(&file, terminal);
    for variable in file.inputs.flags.keys() {
        terminal.note(&format!(
            "{variable} is set, so only builds with the same value can use the file"
        ));
    }
    if let Some(earlier) = earlier_libraries(project, terminal)? {
        hosts.keep_others(&mut file, earlier, terminal)?;
    }

    let whole = BundleFile::parse(file.to_bytes())?;
    release::check_size(&whole, project.manifest())?;
    let mut lock_text = None;
    if project.package.feature_for_source().is_some() {
        lock_text = Some(lock::text(&lock::of(&file, &whole.bytes, hosts)?));
    }
    let has_written = save::both(path, &whole.bytes, lock_text.as_deref())?;
    let mut contents = text::count(file.index.images.len(), "image");
    if !file.archives.is_empty() {
        contents += &format!(", {}", text::count(file.archives.len(), "archive"));
    }
    let size = text::bytes(whole.bytes.len() as u64);
    terminal.status(
        if has_written { "Wrote" } else { "Fresh" },
        format!("{} ({contents}, {size})", shortened(path)),
    );
    if has_another_pin(project.manifest(), path)? {
        terminal.warn(format!("`fetch.{FETCH_KEY}` pins an earlier file"));
        packaging::print_lines_for_url(project.package, path, terminal)?;
    }
    Ok(file)
}

/// The file that is about to be replaced, if it could have libraries for other hosts.
fn earlier_libraries(
    project: &Project<'_>,
    terminal: &mut Terminal,
) -> Result<Option<PrebuiltFile>> {
    if project.manifest().libraries.is_empty() {
        return Ok(None);
    }
    let path = locate(project.manifest(), project.invocation.env(), terminal).map_err(|error| {
        error
            .note(
                "the pinned prebuilt file may have libraries for other hosts, which would be lost",
            )
            .help(format!(
                "to do without them, remove `fetch.{FETCH_KEY}` until the new file is uploaded"
            ))
    })?;
    Ok(gpub::read_prebuilt(&path).ok())
}

fn announce_libraries(file: &PrebuiltFile, terminal: &mut Terminal) {
    for archive in &file.archives {
        let mut text = format!("the library `{}` for {}", archive.library, archive.triple);
        if !archive.needs.is_empty() {
            text += &format!(", which needs {}", text::list(&archive.needs));
        }
        terminal.status("Stored", text);
        for (name, link) in archive.links.iter().skip(1) {
            if matches!(link, Link::Static(_) | Link::Runtime { .. }) {
                terminal.note(&format!(
                    "the file holds a copy of {name}, whose licence then binds the crate"
                ));
            }
        }
    }
}

fn check(
    project: &Project<'_>,
    hosts: &Hosts<'_, '_>,
    path: &Path,
    terminal: &mut Terminal,
) -> Result<PrebuiltFile> {
    const SHOWN_REASONS: usize = 20;
    let stale = |reasons: Vec<String>| {
        Error::check(format!("{} is not up to date", shortened(path)))
            .notes(reasons.into_iter().take(SHOWN_REASONS))
            .help("run `cargo gpu-build prebuild`")
    };
    let found = locate(project.manifest(), project.invocation.env(), terminal)?;
    let file =
        gpub::read_prebuilt(&found).map_err(|error| stale(vec![error.message().to_owned()]))?;
    let names_a_host = project.invocation.options.cargo.target.is_some();
    let mut differences = hosts.differences(&file, names_a_host)?;
    if has_another_pin(project.manifest(), &found)? {
        differences.push(format!("`fetch.{FETCH_KEY}` pins another file"));
    }
    if differences.is_empty() && project.package.feature_for_source().is_some() {
        let expected = lock::of(&file, &fs_err::read(&found)?, hosts)?;
        differences = lock::differences(&lock_path(path), &expected, &file, &project.planned)?;
    }
    if !differences.is_empty() {
        return Err(stale(differences));
    }
    let whole = BundleFile::read(&found)?;
    release::check_size(&whole, project.manifest())?;
    if project.manifest().has_limits() {
        let modules = Measured::default().with_modules(&whole, project.plan())?;
        modules.check_limits(&project.planned, terminal)?;
        let mut rules = project.manifest().limit_rules.iter();
        if !file.archives.is_empty() || rules.any(|it| !it.0.toolkit.is_empty()) {
            terminal.warn(
                "`--check` does not apply limits to libraries, nor those that depend on the \
                 toolkit; `cargo gpu-build inspect` does"
                    .to_owned(),
            );
        }
    }
    terminal.status("Fresh", shortened(path));
    Ok(file)
}

/// The hash by which `fetch` pins the prebuilt file, if that lives at a URL.
fn pinned_hash(manifest: &Manifest) -> Option<&str> {
    match &manifest
        .fetches
        .iter()
        .find(|source| source.name == FETCH_KEY)?
        .pin
    {
        Pin::Sha256(hash) => Some(hash),
        Pin::Commit(_) => None,
    }
}

fn has_another_pin(manifest: &Manifest, file: &Path) -> Result<bool> {
    Ok(match pinned_hash(manifest) {
        Some(hash) => hash != sha256_of(file)?,
        None => false,
    })
}
