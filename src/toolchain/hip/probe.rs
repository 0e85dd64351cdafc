//! Finds the programs, libraries and targets of a hipcc or a ROCm clang, from the commands that it
//! prints in a dry run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_bundle::{Backend, Target, Version};
use serde::{Deserialize, Serialize};

use super::dry_run::{ClangDryRun, PROBE_ARGS, PROBE_SOURCE};
use super::{VENDOR, diagnose, options};
use crate::exec::process::Exit;
use crate::job::{Compiler, Roots};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::{files, os, text};
use crate::toolchain::Candidate;
use crate::toolchain::find::probe::{Probe, Probed};
use crate::toolchain::options::{CompilerOptions, Effect, OptionOrigin, Tool};

/// The variables that tell hipcc and clang where their parts are. Their effect shows in the
/// printed commands.
const VARIABLES: &[&str] = &[
    "ROCM_PATH",
    "HIP_PATH",
    "HIP_CLANG_PATH",
    "HIP_DEVICE_LIB_PATH",
    "DEVICE_LIB_PATH",
];
/// Prefixes of the shared libraries that clang and lld load.
const LLVM_LIBRARIES: &[&str] = &["libLLVM", "libclang", "liblld"];
/// Where some distributions put the device libraries, although their own clang does not look there.
/// Each is relative to the folder above the compiler's `bin`.
const DEVICE_LIBRARY_FOLDERS: &[&str] = &[
    // conda-forge.
    "lib/amdgcn/bitcode",
    // ROCm 7.9 and later, as seen from `bin/hipcc` and from `lib/llvm/bin/clang++`.
    "lib/llvm/amdgcn/bitcode",
    "amdgcn/bitcode",
];
const VERSION_HEADER: &str = "hip/hip_version.h";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installation {
    /// What hipcc adds to clang's command.
    pub flags: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The major version of LLVM.
    pub llvm: u32,
    /// Whether the compiler can write code objects of version 5.
    pub writes_version_5: bool,
    /// The folder that holds this installation's `hip/` headers.
    pub headers: PathBuf,
    /// Whether the compiler has its own sysroot, whose C library may be newer than the host's.
    pub has_own_sysroot: bool,
    configuration_files: Vec<PathBuf>,
    /// The flags that were inferred from the dry run.
    inferred_flags: Vec<String>,
}

impl Installation {
    /// The options that clang gets without our passing them. Only those that rule out a shortcut
    /// are returned.
    pub fn implied_options(&self) -> Result<CompilerOptions> {
        let mut options = read_configuration(&self.configuration_files)?;
        options.add(
            &self.inferred_flags,
            &options::SYNTAX,
            Tool::Implied,
            OptionOrigin::Compiler,
        )?;
        // The compiler's identity already covers the other options, and the configuration files.
        options
            .list
            .retain(|option| ![Effect::Safe, Effect::Installation].contains(&option.effect));
        options.files.clear();
        Ok(options)
    }
}

fn read_configuration(files: &[PathBuf]) -> Result<CompilerOptions> {
    let mut options = CompilerOptions::default();
    for file in files {
        options.add_configuration(file, &options::SYNTAX)?;
    }
    Ok(options)
}

pub fn examine(candidate: &Candidate, probe: &Probe<'_>) -> Result<(Compiler, Installation)> {
    let program: &Path = &candidate.program;
    let mut variables = Vec::new();
    for &name in VARIABLES {
        // An installed toolchain ignores these variables, which would point it at another
        // installation.
        if let Some(value) = probe.env.get(name)
            && candidate.installed.is_none()
        {
            variables.push((name.to_owned(), value.to_owned()));
        }
    }
    // Some installations work only with flags such as `--rocm-path` from this variable. Any error
    // in the variable is reported later, when jobs are made.
    let mut appended = options::appended(probe.env, CompilerOptions::default())
        .unwrap_or_default()
        .list;
    appended.retain(|option| option.effect == Effect::Installation);
    let flags: Vec<String> = appended
        .into_iter()
        .flat_map(|option| option.words)
        .collect();
    let prober = HipProber {
        probe,
        variables: &variables,
        flags: &flags,
    };
    probe.remember(&("hip", program, &variables, &flags), || {
        let mut probed = prober.examine(program).or_else(|error| {
            // hipcc cannot run from a folder with a space in its name, but the clang beside it can.
            let mut answers = programs_beside_hipcc(program)
                .into_iter()
                .map(|other| prober.examine(&other));
            answers.find_map(Result::ok).ok_or(error)
        })?;
        probed.depends_on.insert(program.to_owned());
        Ok(probed)
    })
}

fn programs_beside_hipcc(program: &Path) -> Vec<PathBuf> {
    let is_hipcc = program.file_stem().is_some_and(|name| name == "hipcc");
    let mut programs = match program.ancestors().nth(2) {
        Some(root) if is_hipcc => VENDOR.layout.programs_in(root),
        _ => Vec::new(),
    };
    programs.retain(|other| other != program);
    programs
}

struct HipProber<'a> {
    probe: &'a Probe<'a>,
    variables: &'a [(String, String)],
    flags: &'a [String],
}

impl HipProber<'_> {
    fn examine(&self, program: &Path) -> Result<Probed<(Compiler, Installation)>> {
        let run = self.dry_run(program)?;
        let search_path = run.search_path();
        let headers = search_path
            .iter()
            .find(|folder| folder.join("hip/hip_runtime.h").is_file());
        let as_printed = headers.ok_or_else(|| diagnose::no_headers(program))?;
        let headers = os::real_path(as_printed)?;
        let sysroot = run.sysroot().filter(|root| {
            root.parent().is_some()
                && os::real_path(root).is_ok_and(|real| headers.starts_with(real))
        });
        // /opt/rocm is a link. Clang names HIP's headers through it, and its own by their real
        // path.
        let root = sysroot
            .as_deref()
            .or(as_printed.parent())
            .unwrap_or(as_printed);
        let mut roots = vec![root.to_owned(), os::real_path(root)?];
        roots.dedup();

        let bitcode_folder = run.device_library_folder();
        let device_libraries: Vec<PathBuf> = bitcode_folder
            .iter()
            .flat_map(|folder| files::entries(folder))
            .map(|entry| entry.path())
            .collect();
        let parts = self.parts(program, &run, &device_libraries);
        let version = hip_version(&headers).unwrap_or_default();
        let release_file = release_file(&headers);
        let release = fs_err::read_to_string(&release_file).ok();
        let release = release
            .and_then(|text| Version::parse_start(&text))
            .unwrap_or(version);
        let clang = &run.release;
        let compiler = Compiler {
            backend: Backend::Hip,
            program: run.clang.clone(),
            name: if release == version {
                format!("HIP {version} (clang {clang})")
            } else {
                format!("ROCm {release} (HIP {version}, clang {clang})")
            },
            version,
            release,
            targets: self.targets(&run.clang, &device_libraries)?,
            library_folders: vec![headers.with_file_name("lib")],
            identity: Hash::of(&(
                self.probe.hash_files(&parts)?,
                run.effect(&Roots::new(&roots, &[])),
            )),
            roots,
        };

        // A new file in one of these folders would change the result too: a configuration file, a
        // device library or a newer GCC.
        let mut depends_on = parts;
        depends_on.extend(run.tools().next().map(|tool| tool.with_file_name("")));
        depends_on.extend(bitcode_folder);
        depends_on.extend(
            search_path
                .iter()
                .filter_map(|folder| gcc_versions_folder(folder)),
        );
        depends_on.extend(read_configuration(&run.configuration_files)?.files);
        depends_on.extend([headers.join(VERSION_HEADER), release_file]);

        let installation = Installation {
            writes_version_5: self.writes_version_5(&run)?,
            inferred_flags: run.inferred_flags(),
            configuration_files: run.configuration_files,
            flags: run.added_flags,
            env: self.variables.to_vec(),
            llvm: Version::parse_start(&run.release).unwrap_or_default().major,
            has_own_sysroot: sysroot.is_some(),
            headers,
        };
        Ok(Probed::new((compiler, installation), depends_on))
    }

    fn dry_run(&self, program: &Path) -> Result<ClangDryRun> {
        let error = match self.dry_run_with(program, self.flags.to_vec()) {
            Ok(run) => return Ok(run),
            Err(error) => error,
        };
        let real = os::real_path(program)?;
        let root = real.ancestors().nth(2).unwrap_or(&real);
        let mut folders = DEVICE_LIBRARY_FOLDERS.iter().map(|below| root.join(below));
        let is_named = (self.variables.iter()).any(|(name, _)| name.ends_with("DEVICE_LIB_PATH"));
        let Some(folder) = folders.find(|it| it.is_dir()).filter(|_| !is_named) else {
            return Err(error);
        };
        let flag = format!("--rocm-device-lib-path={}", folder.display());
        self.dry_run_with(program, [self.flags, &[flag]].concat())
            .or(Err(error))
    }

    fn dry_run_with(&self, program: &Path, flags: Vec<String>) -> Result<ClangDryRun> {
        let mut args: Vec<&str> = flags.iter().map(String::as_str).collect();
        args.extend(PROBE_ARGS);
        let exit = self.run(program, &args)?;
        let mut run = ClangDryRun::parse(program, &exit)
            .ok_or_else(|| diagnose::broken(program, &exit.transcript()))?;
        run.added_flags.retain(|word| !flags.contains(word));
        run.added_flags.extend(flags);
        Ok(run)
    }

    fn run(&self, program: &Path, args: &[&str]) -> Result<Exit> {
        let mut command = self.probe.command(program);
        command
            .args(args)
            .envs(self.variables.iter().cloned())
            .env("HIPCC_VERBOSE", "1");
        // With CUDA installed too, hipcc may choose NVIDIA's platform, and exit 0 with no output.
        command.env("HIP_PLATFORM", "amd");
        self.probe.run(&mut command, &[(PROBE_SOURCE, "")])
    }

    fn writes_version_5(&self, run: &ClangDryRun) -> Result<bool> {
        let mut args: Vec<&str> = run.added_flags.iter().map(String::as_str).collect();
        args.extend(PROBE_ARGS);
        args.push("-mcode-object-version=5");
        Ok(self.run(&run.clang, &args)?.succeeded())
    }

    /// The files that the compiler is made of.
    fn parts(
        &self,
        program: &Path,
        run: &ClangDryRun,
        device_libraries: &[PathBuf],
    ) -> BTreeSet<PathBuf> {
        let mut parts = BTreeSet::from([program.to_owned(), run.clang.clone()]);
        parts.extend(run.tools());
        parts.extend(device_libraries.iter().cloned());
        for tool in run.tools().take(2) {
            parts.extend(self.llvm_libraries(&tool));
        }
        parts.retain(|file| file.is_file());
        parts
    }

    /// Distributions keep nearly all of clang in shared libraries, which the loader can list.
    fn llvm_libraries(&self, tool: &Path) -> Vec<PathBuf> {
        let mut command = self.probe.command(tool);
        command.env("LD_TRACE_LOADED_OBJECTS", "1");
        let Ok(listing) = self.probe.run(&mut command, &[]) else {
            return Vec::new();
        };
        listing
            .output
            .lines()
            .filter_map(|line| line.trim_start().split_once(" => "))
            .filter(|(name, _)| text::starts_with_any(name, LLVM_LIBRARIES))
            .filter_map(|(_, place)| os::real_path(place.rsplit_once(" (")?.0).ok())
            .collect()
    }

    /// Clang also lists processors that it has no device library for, and fails on them later.
    fn targets(&self, clang: &Path, device_libraries: &[PathBuf]) -> Result<Vec<Target>> {
        let listing = self.run(
            clang,
            &[
                "--target=amdgcn-amd-amdhsa",
                "-nogpulib",
                "--print-supported-cpus",
            ],
        )?;
        let with_library: BTreeSet<String> = device_libraries
            .iter()
            .filter_map(|file| {
                file.file_stem()?
                    .to_str()?
                    .strip_prefix("oclc_isa_version_")
            })
            .map(|number| format!("gfx{number}"))
            .collect();
        let targets: BTreeSet<Target> = listing
            .output
            .split_whitespace()
            .filter(|name| with_library.is_empty() || with_library.contains(*name))
            .filter_map(|name| name.parse().ok())
            .collect();
        if targets.is_empty() {
            let message = format!("{} knows no AMD GPU", clang.display());
            return Err(Error::input(message).help(VENDOR.layout.how_to_install));
        }
        Ok(targets.into_iter().collect())
    }
}

/// For a path below `gcc/TRIPLE/VERSION`, the folder that holds each installed version.
fn gcc_versions_folder(path: &Path) -> Option<PathBuf> {
    let is_below_gcc = |folder: &&Path| {
        folder
            .parent()
            .is_some_and(|parent| parent.ends_with("gcc"))
    };
    path.ancestors().find(is_below_gcc).map(Path::to_owned)
}

/// The file in which AMD's packages state ROCm's own number. The headers may be links into the
/// folder that has it, such as `/opt/rocm/core-10.1`.
fn release_file(headers: &Path) -> PathBuf {
    let header = headers.join(VERSION_HEADER);
    let header = os::real_path(&header).unwrap_or(header);
    let root = header.ancestors().nth(3).unwrap_or(headers);
    root.join(".info/version")
}

/// The version of the HIP headers in a folder. What `hipcc --version` prints can belong to another
/// installation.
pub fn hip_version(headers: &Path) -> Option<Version> {
    let text = fs_err::read_to_string(headers.join(VERSION_HEADER)).ok()?;
    let number = |name: &str| {
        text.split(name)
            .nth(1)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    Some(Version::new(
        number("#define HIP_VERSION_MAJOR")?,
        number("#define HIP_VERSION_MINOR")?,
    ))
}

/// The LLVM libraries on `LD_LIBRARY_PATH`, which could replace clang's own. Rust's LLVM, which
/// cargo adds to that path, is left out, because clang never loads a library of its name.
pub fn llvm_libraries_on_loader_path(env: &Env) -> Vec<PathBuf> {
    let mut libraries = Vec::new();
    for folder in env.folders("LD_LIBRARY_PATH") {
        for name in LLVM_LIBRARIES {
            libraries.extend(files::newest_first(&folder, &format!("{name}*")));
        }
    }
    libraries.retain(|path| {
        !path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .contains("-rust-")
    });
    libraries
}
