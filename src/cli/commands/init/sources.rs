//! What `init` writes about the GPU sources that a crate has already.

use std::collections::BTreeSet;

use gpu_bundle::Backend;
use toml_edit::{Array, DocumentMut};

use super::adopt::{self, Adopted, Hints, KERNELS, Tree};
use super::edit::Edit;
use super::manifest::insert;
use super::script::OldScript;
use crate::cli::args::SourceKind;
use crate::cli::cargo::Package;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::manifest::{Manifest, TABLE_NAME};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::text;

const TABLE: [&str; 3] = ["package", "metadata", TABLE_NAME];
const LIBRARY: [&str; 5] = ["package", "metadata", TABLE_NAME, "library", "launchers"];

/// The features by which crates usually turn a backend on.
const FEATURES: [(Backend, &[&str]); 2] =
    [(Backend::Cuda, &["cuda"]), (Backend::Hip, &["hip", "rocm"])];

#[derive(Default)]
pub struct Outcome {
    pub has_kernels: bool,
    /// Whether every source lies directly in `kernels/`.
    pub are_beside_the_header: bool,
    /// The build script, if it goes on building the sources with CMake.
    pub cmake_script: Option<Edit>,
    /// A feature without which nothing is built.
    pub feature: Option<&'static str>,
}

/// `backends` are those of the package's list.
pub fn add(
    document: &mut DocumentMut,
    package: &Package,
    current: &Manifest,
    backends: &BTreeSet<Backend>,
    treat_as: Option<SourceKind>,
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<Outcome> {
    let tree = Tree::read(package.root());
    let script = OldScript::read(package, document);
    let defaults = Vec::from_iter(tree.sources().filter(|path| path.starts_with(KERNELS)));
    // The crate builds these sources already, and Rust code relies on their modules' names.
    if script.calls_this_crate && !defaults.is_empty() {
        return Ok(Outcome {
            has_kernels: true,
            are_beside_the_header: adopt::are_beside_the_header(defaults),
            ..Outcome::default()
        });
    }
    let cmake_file = tree.cmake_file();
    if let (Some(file), Some(edit)) = (&cmake_file, script.with_our_cmake_build) {
        insert(document, &TABLE, "sources", Array::new())?;
        terminal.status(
            "Adopted",
            format!("{}, which `Build::cmake` now builds", file.display()),
        );
        let features = add_features(document, package, backends)?;
        return Ok(Outcome {
            has_kernels: true,
            cmake_script: Some(edit),
            feature: needed_feature(&features, backends),
            ..Outcome::default()
        });
    }

    let hints = Hints {
        links_objects: script.compiles_cuda_with_cc || (script.uses_cmake && cmake_file.is_some()),
        treat_as,
    };
    let adopted = adopt::find(&tree, hints, current, &invocation.machine, terminal)?;
    let mut features = Vec::new();
    if !adopted.files.is_empty() {
        features = add_features(document, package, backends)?;
    }
    if !adopted.include.is_empty() {
        insert(
            document,
            &TABLE,
            "include",
            Array::from_iter(&adopted.include),
        )?;
    }
    if !adopted.are_the_default() {
        insert(
            document,
            &TABLE,
            "sources",
            Array::from_iter(&adopted.modules),
        )?;
        announce(&adopted, terminal);
    }
    if !adopted.programs.is_empty() {
        let programs = text::short_list(adopted.programs.iter().map(|path| path.display()));
        terminal.note(&format!(
            "these are left out, since each has a `main`: {programs}"
        ));
    }
    if !adopted.library.is_empty() {
        insert(
            document,
            &LIBRARY,
            "sources",
            Array::from_iter(&adopted.library),
        )?;
        if adopted.library_shares_device_code {
            insert(document, &LIBRARY, "rdc", true)?;
        }
        if backends.len() > 1 && features.len() < backends.len() {
            choose_backend(document, &adopted, terminal)?;
        }
    }
    if script.compiles_cuda_with_cc && adopted.files.len() > 1 {
        terminal.note(
            "`cc` links device code across files by default; if your sources share device \
             functions or variables, set `rdc = true` in the library's table",
        );
    }
    if let Some(file) = cmake_file {
        terminal.note(&format!(
            "{} may hold the sources' flags; to keep building with it, call `Build::cmake` in the \
             build script, and write `sources = []` with no library",
            file.display()
        ));
    }
    Ok(Outcome {
        has_kernels: adopted.has_kernels(),
        are_beside_the_header: adopt::are_beside_the_header(
            adopted.files.iter().map(AsRef::as_ref),
        ),
        cmake_script: None,
        feature: needed_feature(&features, backends),
    })
}

fn announce(adopted: &Adopted, terminal: &mut Terminal) {
    terminal.status("Adopted", text::count(adopted.files.len(), "source"));
    if !adopted.parts.is_empty() {
        let parts = text::short_list(adopted.parts.iter().map(|path| path.display()));
        terminal.note(&format!(
            "these are left out, since other files include them: {parts}"
        ));
    }
    terminal.note(
        "`cargo gpu-build --dry-run` shows them; if they need compiler flags, add `flags` under \
         [package.metadata.gpu]",
    );
}

/// Ties each backend to the package's feature of its name, and returns those features.
fn add_features(
    document: &mut DocumentMut,
    package: &Package,
    backends: &BTreeSet<Backend>,
) -> Result<Vec<&'static str>> {
    let mut features = Vec::new();
    for (backend, names) in FEATURES {
        let name = names.iter().find(|it| package.features.contains_key(**it));
        if let Some(&name) = name.filter(|_| backends.contains(&backend)) {
            insert(
                document,
                &[&TABLE[..], &[backend.name()]].concat(),
                "feature",
                name,
            )?;
            features.push(name);
        }
    }
    Ok(features)
}

fn needed_feature(features: &[&'static str], backends: &BTreeSet<Backend>) -> Option<&'static str> {
    features
        .first()
        .copied()
        .filter(|_| features.len() == backends.len())
}

/// A library has one backend in a build, and nothing else chooses it here.
fn choose_backend(
    document: &mut DocumentMut,
    adopted: &Adopted,
    terminal: &mut Terminal,
) -> Result<()> {
    match (adopted.library_has_cu_files, adopted.library_has_hip_files) {
        (true, false) => {
            terminal.note(
                "a library is built for only one vendor at a time, so its `backend` is \"cuda\"",
            );
            insert(document, &LIBRARY, "backend", Backend::Cuda.name())
        }
        (true, true) => {
            terminal.note(
                "a library is built for only one vendor at a time, so both backends are \
                 `optional`, and the first that has a compiler is used",
            );
            let table = |backend: &Backend| [&TABLE[..], &[backend.name()]].concat();
            (Backend::ALL.iter()).try_for_each(|it| insert(document, &table(it), "optional", true))
        }
        (false, _) => Ok(()),
    }
}
