//! Hands a build's outputs to rustc, to cargo and to the subcommand.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpu_bundle::Backend;
use gpu_bundle::internal::{ImageRecord, most_portable_ptx};
use gpu_prebuilt::internal::{Archive, Link, STUB_CFG};

use super::directives::Directives;
use super::reporter::ScriptReporter;
use super::{embed, watch};
use crate::image::archive;
use crate::image::gpub::BundleFile;
use crate::pipeline::goals::Emulation;
use crate::pipeline::handover::emulation::ORIGIN_VARIABLE;
use crate::pipeline::handover::{BUNDLE_FOLDER_VARIABLE, OutDir, Report, steers_compilers};
use crate::pipeline::rust::{cfgs, codegen};
use crate::pipeline::{Built, Container, LibraryFile, PlannedPackage, Session, Watched, prebuilt};
use crate::plan::{Configuration, is_only_for_scripts};
use crate::support::error::Result;
use crate::support::event::{Reporter, Silent};
use crate::support::files;
use crate::support::stamp::Stamps;
use crate::toolchain::loader;

/// `plan_files` are the manifests and the folders that were searched for sources.
pub fn deliver(
    package: &PlannedPackage<'_>,
    built: Built,
    emulation: Option<Emulation>,
    plan_files: Stamps,
    out_dir: &OutDir,
    reporter: &mut ScriptReporter,
) -> Result<()> {
    let plan = &built.plan;
    let archive_bytes: u64 = built
        .libraries
        .iter()
        .map(|library| archive::linked_bytes(&library.archive))
        .sum();
    codegen::check_size(
        built.bundle.bytes.len() as u64 + archive_bytes,
        &built.bundle.index,
        reporter,
    )?;
    let mut directives = Directives::default();
    embed::write(
        &built.bundle.bytes,
        &package.config.platform,
        out_dir,
        &mut directives,
    )?;
    let names: Vec<&str> = plan
        .modules
        .iter()
        .map(|module| module.name.as_str())
        .collect();
    let constants = codegen::module_constants(&names)?;
    files::write_if_changed(&out_dir.folder().join("modules.rs"), constants.as_bytes())?;

    directives.add(
        "rustc-env",
        format!("{BUNDLE_FOLDER_VARIABLE}={}", out_dir.folder().display()),
    );
    for (key, value) in cfgs::of(plan, &package.manifest) {
        directives.add(key, value);
    }
    if built.bundle.index.stub {
        // The plan of a stub may have no targets, and then has no libraries either.
        for library in &package.manifest.libraries {
            let is_built = (built.libraries.iter()).any(|it| it.file.name == library.name);
            if package.config.passes(library.feature.as_ref()) && !is_built {
                directives.add("rustc-cfg", format!("{STUB_CFG}=\"{}\"", library.name));
            }
        }
    }
    let own_loader = built.own_loader();
    let mut loader_folders = built.loader_folders(&package.config);
    for archive in &built.prebuilt_libraries {
        loader_folders.extend(loader_folders_of_prebuilt(archive, package).unwrap_or_default());
    }
    let host = prebuilt::host(&package.config);
    let emulated = emulation.as_ref().map(|_| plan.package.as_str());
    let mut libraries = Vec::new();
    for library in built.libraries {
        files::write_if_changed(
            &out_dir.libraries().join(&library.file.file_name),
            &library.archive,
        )?;
        let has_stand_in = match emulated {
            Some(package) => {
                directives.add_stand_in(package, &library, &host, &out_dir.emulation())?
            }
            None => false,
        };
        if !has_stand_in {
            directives.add_links(&library, &host, &out_dir.libraries())?;
        }
        libraries.push(library.file);
    }

    for archive in &built.prebuilt_libraries {
        directives.add_prebuilt_links(archive, emulated, &host, &out_dir.libraries())?;
        libraries.push(LibraryFile {
            name: archive.library.clone(),
            backend: Some(archive.backend),
            file_name: gpu_prebuilt::internal::archive_name(&archive.library, host.triple),
        });
    }

    let mut watched = built.dependencies.watched()?;
    let mut programs = built.dependencies.programs;
    let mut texts = None;
    if let Some(emulation) = emulation {
        watched.merge(emulation.dependencies.watched()?);
        // A prebuilt file has needed no compiler, but its texts have.
        if built.compilers.is_empty() {
            programs = emulation.dependencies.programs;
        }
        directives.add(
            "rustc-env",
            format!("{ORIGIN_VARIABLE}={}", emulation.texts.origin),
        );
        texts = Some(emulation.texts);
    }
    let Watched {
        by_cargo,
        by_subcommand,
        mut searched,
        is_already_stale,
    } = watched;
    let mut stamps = plan_files;
    stamps.merge(by_cargo);
    // The script may write these files itself before it calls us. Watching them would make it run
    // in every build.
    stamps.retain(|path| !out_dir.contains(path));
    if is_already_stale {
        out_dir.request_rerun()?;
    }
    searched.extend(package.sources.watched.iter().cloned());
    for path in watch::paths_for_cargo(&plan.root, &stamps, searched, out_dir, reporter)? {
        directives.add("rerun-if-changed", path.display().to_string());
    }
    for name in package.config.env.consulted() {
        directives.add("rerun-if-env-changed", name);
    }
    directives.print()?;

    stamps.merge(by_subcommand);
    let config = &package.config;
    let from_cargo = config.env.all().filter(|(name, _)| {
        is_only_for_scripts(name)
            || steers_compilers(name)
            || plan.variables.names().any(|used| used == *name)
    });
    let variables = from_cargo.map(|(name, value)| (name.to_owned(), value.to_owned()));
    out_dir.save_report(&Report {
        package: plan.package.clone(),
        listener: reporter.listener_folder(),
        standing_events: reporter.take_standing_events(),
        compiled: built.compiled,
        libraries,
        loader_folders,
        own_loader,
        has_handed_over: plan.only_lists_targets && !plan.targets.is_empty(),
        variables: variables.chain(config.script_variables.clone()).collect(),
        texts,
        programs,
        stamps,
    })?;
    Ok(())
}

/// Where this machine's toolkit has the shared libraries of a prebuilt library. The build needs no
/// toolkit, so it is no error if there is none.
fn loader_folders_of_prebuilt(
    archive: &Archive,
    package: &PlannedPackage<'_>,
) -> Option<Vec<PathBuf>> {
    let Configuration { platform, env, .. } = &package.config;
    let mut shared = Vec::from_iter(&archive.links);
    shared.retain(|(_, link)| matches!(link, Link::Shared(_)));
    if shared.is_empty() || platform.is_another_machine() {
        return None;
    }
    let session = Session::for_probes(package.machine, &package.manifest.toolchains).ok()?;
    let selected = (session.toolchains)
        .select(archive.backend, None, &mut Silent)
        .ok()?;
    let compiler = selected.toolchain.compiler();
    let folder_of = |(name, _): &(String, _)| loader::folder_by_name(name, compiler, platform, env);
    Some(shared.into_iter().filter_map(folder_of).collect())
}

/// Writes each module's most portable PTX, and returns the paths. A stub's files are empty.
pub fn write_ptx(
    bundle: &BundleFile,
    out_dir: &OutDir,
    reporter: &mut dyn Reporter,
) -> Result<BTreeMap<String, PathBuf>> {
    let index = &bundle.index;
    let folder = out_dir.folder().join("ptx");
    // A file of an earlier build must not stand in for PTX that this build lacks.
    if folder.exists() {
        files::remove_all(&folder)?;
    }
    let mut paths = BTreeMap::new();
    let mut write = |module: &String, text: &[u8]| -> Result<()> {
        let path = folder.join(format!("{module}.ptx"));
        files::write_if_changed(&path, text.strip_suffix(b"\0").unwrap_or(text))?;
        paths.insert(module.clone(), path);
        Ok(())
    };
    if index.stub {
        index.modules.iter().try_for_each(|it| write(it, b""))?;
    }
    let is_wanted = |image: &ImageRecord| {
        let own = index.images.iter().filter(|it| it.module == image.module);
        most_portable_ptx(own.map(|it| it.target)) == Some(image.target)
    };
    bundle.for_each_image(is_wanted, |it, text| {
        write(&index.modules[it.module], &text)
    })?;
    if paths.is_empty()
        && index
            .images
            .iter()
            .any(|it| it.target.backend() == Backend::Cuda)
    {
        reporter.warn(format!(
            "`{}` has no PTX for `include_ptx!`, since its list has no `compute_` target; a rule \
             with `ptx = true` gives PTX for any list",
            index.package
        ));
    }
    let mut directives = Directives::default();
    directives.add("rustc-env", format!("GPU_PTX_DIR={}", folder.display()));
    directives.print()?;
    Ok(paths)
}

/// Returns the path of each container, by its module and backend.
pub fn write_containers(
    containers: &[Container<Vec<u8>>],
    out_dir: &OutDir,
) -> Result<BTreeMap<(String, Backend), PathBuf>> {
    let mut paths = BTreeMap::new();
    for container in containers {
        let path = out_dir.folder().join("modules").join(container.file_name());
        files::write_if_changed(&path, &container.contents)?;
        paths.insert((container.module.clone(), container.backend), path);
    }
    Ok(paths)
}
