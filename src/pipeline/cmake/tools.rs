//! Makes each selected compiler and its libraries look as CMake expects, in a folder of ours.
//!
//! Two kinds of installation need that. NVIDIA's wheels have no `lib64`, no `libcudart.so` and no
//! driver to link with. Debian's unpacked HIP shares its folders with a newer C library, whose
//! headers and libraries must reach no command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gpu_bundle::Backend;
use gpu_prebuilt::internal::HIPCC_APPEND;

use super::{Work, launcher};
use crate::exec::process::quote;
use crate::support::error::Result;
use crate::support::event::{Reporter, Silent};
use crate::support::files::{self, newest_first};
use crate::support::{os, text};
use crate::toolchain::{CompilerSetup, HostTools, LinkItem};

/// How the names of each toolkit's libraries start, after `lib`. Their folder may hold others too.
const CUDA_LIBRARIES: &[&str] = &[
    "cublas",
    "cudadevrt",
    "cudart",
    "cudnn",
    "cufft",
    "cufile",
    "culibos",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "cutensor",
    "nccl",
    "npp",
    "nv",
];
const HIP_LIBRARIES: &[&str] = &[
    "amdhip64",
    "amd_comgr",
    "hip",
    "hsa-",
    "MIOpen",
    "rccl",
    "roc",
];
/// The variables by which clang would find another installation's parts.
const HIP_VARIABLES: &str = "ROCM_PATH HIP_PATH HIP_CLANG_PATH HIP_DEVICE_LIB_PATH DEVICE_LIB_PATH";

pub struct Tools {
    pub toolkits: Vec<Toolkit>,
    /// `None` on a system with no shell, where every command runs unchanged.
    pub launcher: Option<PathBuf>,
    /// The folders in which rustc's linker finds the toolkits' libraries.
    pub library_folders: Vec<PathBuf>,
    /// The HIP runtime that rustc's linker finds. CUDA's lies in one of `library_folders`, where cargo
    /// lets a program find it.
    pub runtime: Option<LinkItem>,
}

pub struct Toolkit {
    pub setup: CompilerSetup,
    /// The compiler that CMake is given.
    pub program: PathBuf,
    /// What runs if a project names `hipcc`, as long as our jobs can do the same.
    pub hipcc: Option<PathBuf>,
    /// The installation's folder, as CMake is given it.
    pub prefix: PathBuf,
    /// The folders with the libraries that the installation lacks, or has under other names.
    pub extra_library_folders: Vec<PathBuf>,
}

impl Toolkit {
    pub fn backend(&self) -> Backend {
        self.setup.compiler.backend
    }
}

impl Tools {
    pub fn prepare(work: &Work<'_>, reporter: &mut dyn Reporter) -> Result<Self> {
        let (platform, env) = (&work.package.config.platform, work.package.config.env);
        let toolchains = &work.session.toolchains;
        // What the folders link to may have changed. The scripts stay, so that nothing is rebuilt.
        for name in ["lib", "rocm"].map(|name| work.folder.join(name)) {
            if files::is_taken(&name) {
                files::remove_all(name)?;
            }
        }
        let mut tools = Self {
            toolkits: Vec::new(),
            launcher: None,
            library_folders: Vec::new(),
            runtime: None,
        };
        for backend in work.backends() {
            let host = HostTools::for_libraries(platform, env)?;
            // The package's own build has said which compiler it uses.
            let reporter: &mut dyn Reporter =
                match work.package.plan.backends_in_use().contains(&backend) {
                    true => &mut Silent,
                    false => reporter,
                };
            let selected = toolchains.select(backend, host.compiler.as_deref(), reporter)?;
            for target in work.targets_of(backend) {
                selected.check_target(target)?;
            }
            let setup = selected.toolchain.setup(platform, &toolchains.probe)?;
            let root = match backend {
                Backend::Hip => setup
                    .sysroot_prefix
                    .clone()
                    .or(Some(setup.headers.with_file_name(""))),
                _ => setup.compiler.roots.first().cloned(),
            };
            let mut toolkit = Toolkit {
                program: setup.compiler.program.clone(),
                hipcc: None,
                prefix: root.unwrap_or_default().components().collect(),
                extra_library_folders: Vec::new(),
                setup,
            };
            if cfg!(unix) {
                tools.launcher = Some(write_script(work, "launcher", &launcher::script())?);
                match backend {
                    Backend::Hip => {
                        tools.adapt_hip(&mut toolkit, &selected.candidate.program, work)?
                    }
                    _ => tools.adapt_cuda(&mut toolkit, work)?,
                }
            }
            tools.toolkits.push(toolkit);
        }
        Ok(tools)
    }

    fn adapt_cuda(&mut self, toolkit: &mut Toolkit, work: &Work<'_>) -> Result<()> {
        write_script(work, "nvcc", &wrapper(&toolkit.program, &[], ""))?;
        if work.package.config.platform.is_cross() {
            return Ok(());
        }
        let mut folders = toolkit.setup.compiler.library_folders.clone();
        folders.retain(|folder| !folder.ends_with("stubs"));
        let is_wheel = !folders.iter().any(|it| it.join("libcudart.so").exists());
        folders.push(toolkit.prefix.join("lib"));
        let links = work.folder.join("lib/cuda");
        let mut libraries = libraries_in(&folders, CUDA_LIBRARIES);
        for (name, path) in libraries.clone() {
            if let Some((stem, _)) = name.split_once(".so.") {
                libraries.entry(format!("{stem}.so")).or_insert(path);
            }
        }
        link_all(&libraries, &links)?;
        toolkit
            .extra_library_folders
            .extend(is_wheel.then(|| links.clone()));
        self.library_folders.push(links);

        let mut stubs = folders.iter().map(|folder| folder.join("stubs"));
        let stubs = match stubs.find(|folder| folder.join("libcuda.so").exists()) {
            Some(folder) => Some(folder),
            None => {
                let folder = make_driver_stub(&toolkit.setup, work)?;
                toolkit.extra_library_folders.extend(folder.clone());
                folder
            }
        };
        let stubs = libraries_in(stubs.as_slice(), &["cuda.", "nvidia-ml."]);
        self.add_for_linking(stubs, work.folder.join("lib/stubs"))
    }

    /// CMake refuses hipcc as HIP's compiler, and clang alone would lack our flags.
    fn adapt_hip(&mut self, toolkit: &mut Toolkit, found: &Path, work: &Work<'_>) -> Result<()> {
        let (setup, env) = (&toolkit.setup, work.package.config.env);
        let root = toolkit.prefix.clone();
        let folders = [
            vec![root.join("lib")],
            newest_first(&root, "lib/*-linux-gnu"),
        ]
        .concat();
        let mut flags = setup.flags.clone();
        if setup.sysroot_prefix.is_some() {
            toolkit.prefix = work.folder.join("rocm");
            let views = copy_rocm(&root, &folders, &setup.headers, &toolkit.prefix)?;
            // The runtime needs its own C library, which no link here has.
            flags.extend(text::strings([
                "--start-no-unused-arguments",
                "-Wl,--allow-shlib-undefined",
            ]));
            flags.extend(views.iter().map(|folder| format!("-L{}", folder.display())));
            flags.push("--end-no-unused-arguments".to_owned());
        }
        let mut start = format!("unset {HIP_VARIABLES}\n");
        for (name, value) in &setup.variables {
            start += &format!("export {name}={}\n", quote(value));
        }
        toolkit.program =
            write_script(work, "clang++", &wrapper(&toolkit.program, &flags, &start))?;
        if found.ends_with("hipcc") {
            let hipcc = write_script(work, "hipcc", &wrapper(found, &flags, &start))?;
            toolkit.hipcc = env.get(HIPCC_APPEND).is_none().then_some(hipcc);
        }

        // A runtime on LIBRARY_PATH comes first, as it does for a library of the manifest.
        let preferred =
            Vec::from_iter(std::env::split_paths(env.get("LIBRARY_PATH").unwrap_or("")));
        let is_cross = work.package.config.platform.is_cross();
        let name = "amdhip64".to_owned();
        let mut runtimes =
            (preferred.iter().chain(&folders)).map(|it| it.join(format!("lib{name}.so")));
        let runtime = runtimes.find(|file| file.is_file());
        self.runtime = runtime.map(|file| LinkItem::Shared { name, file });
        let mut libraries = libraries_in(&folders, HIP_LIBRARIES);
        libraries.retain(|name, _| !is_cross && !preferred.iter().any(|it| it.join(name).exists()));
        self.add_for_linking(libraries, work.folder.join("lib/hip"))
    }

    /// Lets rustc's linker find shared libraries through linker scripts, which are named as archives.
    /// `cargo run` puts the folder on the loader's path, where a program could open a stub by its name.
    fn add_for_linking(
        &mut self,
        libraries: BTreeMap<String, PathBuf>,
        folder: PathBuf,
    ) -> Result<()> {
        for (name, path) in libraries {
            if let Some(stem) = name.strip_suffix(".so") {
                let script = format!("INPUT(\"{}\")\n", path.display());
                files::write_atomically(&folder.join(format!("{stem}.a")), script.as_bytes())?;
            }
        }
        self.library_folders
            .extend(folder.exists().then_some(folder));
        Ok(())
    }
}

fn wrapper(program: &Path, flags: &[String], start: &str) -> String {
    let program = program.to_string_lossy().into_owned();
    let words = [&program].into_iter().chain(flags).map(|word| quote(word));
    format!(
        "#!/bin/sh\n{start}exec {} \"$@\"\n",
        Vec::from_iter(words).join(" ")
    )
}

fn write_script(work: &Work<'_>, name: &str, text: &str) -> Result<PathBuf> {
    let path = work.folder.join("bin").join(name);
    files::write_if_changed(&path, text.as_bytes())?;
    os::make_executable(&path)?;
    Ok(path)
}

/// The libraries whose names start with one of `prefixes`. The first folder that has a name wins.
fn libraries_in(folders: &[PathBuf], prefixes: &[&str]) -> BTreeMap<String, PathBuf> {
    let mut libraries = BTreeMap::new();
    for entry in folders.iter().flat_map(|folder| files::entries(folder)) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_wanted = |rest: &str| text::starts_with_any(rest, prefixes);
        if name.strip_prefix("lib").is_some_and(is_wanted) && entry.path().is_file() {
            libraries.entry(name).or_insert(entry.path());
        }
    }
    libraries
}

fn link_all(targets: &BTreeMap<String, PathBuf>, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    for (name, target) in targets {
        os::symlink(target, folder.join(name))?;
    }
    Ok(())
}

/// Makes `view` an installation with only ROCm's own files, and returns its folders of libraries.
/// CMake's packages are copied, since they find their installation from their own real path.
fn copy_rocm(
    root: &Path,
    folders: &[PathBuf],
    headers: &Path,
    view: &Path,
) -> Result<Vec<PathBuf>> {
    let in_view = |path: &Path| view.join(path.strip_prefix(root).unwrap_or(path));
    let mut views = Vec::new();
    for folder in folders {
        link_all(
            &libraries_in(std::slice::from_ref(folder), HIP_LIBRARIES),
            &in_view(folder),
        )?;
        views.push(in_view(folder));
    }
    os::symlink(headers, view.join("include"))?;
    fs_err::create_dir_all(view.join("bin"))?;
    for program in newest_first(root, "bin/hip*") {
        os::symlink(&program, in_view(&program))?;
    }
    for folder in folders.iter().chain([&root.join("share")]) {
        for name in ["amd_comgr", "hip*", "hsa*", "miopen", "rccl", "roc*"] {
            let all = newest_first(folder, &format!("cmake/{name}/**/*"));
            for file in all.iter().filter(|file| file.is_file()) {
                files::write_atomically(&in_view(file), &fs_err::read(file)?)?;
            }
        }
    }
    Ok(views)
}

/// Makes a library that has the driver's name and functions and is only for linking, as a whole
/// toolkit has one. Returns its folder, or `None` if there is no compiler for it.
fn make_driver_stub(setup: &CompilerSetup, work: &Work<'_>) -> Result<Option<PathBuf>> {
    let folder = work
        .folder
        .join(format!("driver-{}", setup.compiler.identity.short()));
    let stub = folder.join("libcuda.so");
    if stub.exists() {
        return Ok(Some(folder));
    }
    let probe = &work.session.toolchains.probe;
    let compiler = setup
        .host_compiler
        .clone()
        .or_else(|| probe.env.find_program("gcc"));
    let (Some(compiler), Ok(header)) = (compiler, fs_err::read(setup.headers.join("cuda.h")))
    else {
        return Ok(None);
    };
    // A name too many does no harm in a library that is never loaded.
    let header = String::from_utf8_lossy(&header);
    let is_function = |name: &&str| {
        name.strip_prefix("cu")
            .is_some_and(|it| it.starts_with(char::is_uppercase))
    };
    let mut assembly = ".section .note.GNU-stack,\"\",%progbits\n.text\n".to_owned();
    let names = text::identifiers(&header).filter(is_function);
    let names: BTreeSet<&str> = names.chain(["cuProfilerStart", "cuProfilerStop"]).collect();
    let variants = names
        .iter()
        .flat_map(|name| ["", "_ptds", "_ptsz"].map(|end| format!("{name}{end}")));
    for name in BTreeSet::from_iter(variants) {
        assembly += &format!(".globl {name}\n.type {name},%function\n{name}:\n");
    }
    let scratch = probe.scratch.folder()?;
    files::write(scratch.join("stub.s"), assembly + "nop\n")?;
    let mut command = probe.command(&compiler);
    command.args([
        "-shared",
        "-nostdlib",
        "-Wl,-soname,libcuda.so.1",
        "stub.s",
        "-o",
        "stub.so",
    ]);
    if !probe.run_in(&scratch, &mut command)?.succeeded() {
        return Ok(None);
    }
    files::write_atomically(&stub, &fs_err::read(scratch.join("stub.so"))?)?;
    Ok(Some(folder))
}
