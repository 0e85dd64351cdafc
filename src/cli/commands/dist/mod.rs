//! `dist`: a folder of release artifacts that is complete, checkable and the same every time.

mod install;
mod manifest;
mod programs;
mod split;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpu_prebuilt::internal::sha256;

use self::programs::PlannedSet;
pub use self::programs::{FOLDER as PROGRAMS_FOLDER, targets_of as targets_of_programs};
use super::release;
use crate::cli::Stop;
use crate::cli::args::Dist;
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::Project;
use crate::pipeline::Built;
use crate::pipeline::goals::{self, WithContainers};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::targets;

const MANIFEST: &str = "manifest.json";
const CHECKSUMS: &str = "SHA256SUMS";
/// In `--out`, this stands for each package's name.
const PACKAGE_PLACEHOLDER: &str = "{package}";

/// Contents by path within the folder.
type ReleaseFiles = BTreeMap<String, Vec<u8>>;

/// One package's release, before it is written.
struct Release {
    built: Built,
    files: ReleaseFiles,
}

pub fn run(
    invocation: &Invocation<'_>,
    options: &Dist,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let mut packages = invocation.packages_to_plan()?;
    if packages.len() > 1 {
        if !options.out.to_string_lossy().contains(PACKAGE_PLACEHOLDER) {
            let names = text::list(packages.iter().map(|package| &package.name));
            let each = options.out.join(PACKAGE_PLACEHOLDER);
            return Err(Error::input("`dist` takes one package for each folder")
                .help(format!("choose with `-p` among {names}"))
                .help(format!("or release all with `--out '{}'`", each.display()))
                .into());
        }
        let mut with_work = Vec::new();
        for &package in &packages {
            match Project::load(invocation, package, terminal)?
                .plan()
                .has_work()
            {
                true => with_work.push(package),
                false => terminal.warn(format!(
                    "`{}` is not released, since it has nothing to build with these features",
                    package.name
                )),
            }
        }
        if !with_work.is_empty() {
            packages = with_work;
        }
    }
    // A package that fails to build must not leave the others' folders ahead of its own.
    let mut releases = Vec::new();
    for package in packages {
        let project = release::plan(invocation, package, terminal)?;
        releases.push(build_release(&project, options, terminal)?);
    }
    for release in &releases {
        let parts = options.out.iter().map(|part| match part.to_str() {
            Some(text) => text
                .replace(PACKAGE_PLACEHOLDER, &release.built.plan.package)
                .into(),
            None => part.to_owned(),
        });
        let out = std::path::absolute(PathBuf::from_iter(parts))?;
        write_release(release, &out, terminal)?;
    }
    Ok(())
}

fn build_release(
    project: &Project<'_>,
    options: &Dist,
    terminal: &mut Terminal,
) -> Result<Release, Stop> {
    let sets = project.manifest().programs.iter();
    let sets = sets.filter(|_| !options.kernels_only);
    let sets = sets.map(|set| PlannedSet::new(set, project));
    let sets = sets.collect::<Result<Vec<_>>>()?;
    let WithContainers { built, containers } = project.run(goals::dist, terminal)?;
    let bundle = &built.bundle;
    release::check_size(bundle, project.manifest())?;

    let package = &project.package.name;
    let mut files = ReleaseFiles::from([(bundle_name(package), bundle.bytes.clone())]);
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
    if options.split && !bundle.index.images.is_empty() {
        for &target in &bundle.index.targets {
            let name = format!("split/{package}-{}.gpub", targets::file_name(target));
            files.insert(name, split::bundle_for(target, bundle)?.bytes);
        }
    }
    for set in &sets {
        let programs = set.build(project, terminal)?.into_iter();
        files.extend(programs.map(|program| (program.path, program.bytes)));
    }
    files.insert(
        MANIFEST.to_owned(),
        manifest::write(project, &built, &sets, &files)?,
    );
    files.insert(CHECKSUMS.to_owned(), checksum_lines(&files).into_bytes());
    Ok(Release { built, files })
}

fn bundle_name(package: &str) -> String {
    format!("{package}.gpub")
}

fn write_release(release: &Release, out: &Path, terminal: &mut Terminal) -> Result<()> {
    let Release { built, files } = release;
    let package = &built.plan.package;
    install::replace_contents(out, package, files)?;

    let count = text::count(files.len(), "file");
    let size = text::bytes(files.values().map(|bytes| bytes.len() as u64).sum());
    terminal.status(
        "Released",
        format!("{count} in {} ({size})", shortened(out)),
    );
    terminal.json(Message::Bundle {
        package,
        path: LossyPath(&out.join(bundle_name(package))),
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
