//! `dist`: a folder of release artifacts that is complete, checkable and the same every time.

mod install;
mod manifest;
mod split;

use std::collections::BTreeMap;
use std::path::Path;

use gpu_prebuilt::internal::sha256;

use super::release;
use crate::cli::Stop;
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Terminal, shortened};
use crate::pipeline::goals::{self, WithContainers};
use crate::support::event::Reporter;
use crate::support::text;
use crate::targets;

const MANIFEST: &str = "manifest.json";
const CHECKSUMS: &str = "SHA256SUMS";

/// Contents by path within the folder.
type ReleaseFiles = BTreeMap<String, Vec<u8>>;

pub fn run(
    invocation: &Invocation<'_>,
    out: &Path,
    split: bool,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let out = std::path::absolute(out)?;
    let project = release::plan(invocation, invocation.one_package("dist")?, terminal)?;
    let WithContainers { built, containers } = project.run(goals::dist, terminal)?;
    let bundle = &built.bundle;
    release::check_size(bundle, project.manifest())?;

    let package = &project.package.name;
    let bundle_name = format!("{package}.gpub");
    let mut files = ReleaseFiles::from([(bundle_name.clone(), bundle.bytes.clone())]);
    for container in containers {
        files.insert(
            format!("modules/{}", container.file_name()),
            container.contents,
        );
    }
    for library in &built.libraries {
        files.insert(
            format!("lib/{}", library.file.file_name),
            library.archive.clone(),
        );
    }
    if split && !bundle.index.images.is_empty() {
        for &target in &bundle.index.targets {
            let name = format!("split/{package}-{}.gpub", targets::file_name(target));
            files.insert(name, split::bundle_for(target, bundle)?.bytes);
        }
    }
    files.insert(
        MANIFEST.to_owned(),
        manifest::write(&project, &built, &files)?,
    );
    files.insert(CHECKSUMS.to_owned(), checksum_lines(&files).into_bytes());
    install::replace_contents(&out, package, &files)?;

    let count = text::count(files.len(), "file");
    let size = text::bytes(files.values().map(|bytes| bytes.len() as u64).sum());
    terminal.status(
        "Released",
        format!("{count} in {} ({size})", shortened(&out)),
    );
    terminal.json(Message::Bundle {
        package,
        path: LossyPath(&out.join(bundle_name)),
    });
    for library in &built.libraries {
        terminal.json(Message::Library {
            package,
            name: &library.file.name,
            backend: library.file.backend,
            path: LossyPath(&out.join("lib").join(&library.file.file_name)),
        });
    }
    Ok(())
}

fn checksum_lines(files: &ReleaseFiles) -> String {
    let mut lines = String::new();
    for (name, bytes) in files {
        // `sha256sum` marks a line whose name has an escape.
        if name.contains('\\') {
            lines.push('\\');
        }
        lines += &format!("{}  {}\n", sha256(bytes), escaped(name));
    }
    lines
}

/// A name as `sha256sum` spells it.
fn escaped(name: &str) -> String {
    name.replace('\\', "\\\\")
}
