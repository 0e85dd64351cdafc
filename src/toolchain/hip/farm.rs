//! The command with which a worker of sccache-dist compiles an image.
//!
//! sccache preprocesses a source here, and the worker compiles that text. Clang takes preprocessed
//! HIP for an offload bundle of texts. In a bare text it finds no device code, and writes an image
//! with no kernels. So the worker's command asks for bundles, and the image is taken out afterwards.
//!
//! sccache ships clang and its shared libraries once, and a worker keeps them. All other parts of
//! the compiler go with each job, so a worker never uses an old device library.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Hip;
use super::clang::IMAGE;
use super::dry_run::{ClangDryRun, PROBE_ARGS, PROBE_SOURCE};
use super::options::SYNTAX;
use crate::image::offload_bundle::{self, OffloadEntry};
use crate::job::{Arg, Command, Driver, WorkerCommand, Wrapper, Wrapping};
use crate::support::error::{Error, Result};
use crate::support::{files, os, text};
use crate::toolchain::find::probe::Probed;
use crate::toolchain::options::CompilerOptions;
use crate::toolchain::{JobContext, Probe};

const BUNDLE: &str = "image.hipfb";
const BUNDLER: &str = "clang-offload-bundler";
const OBJCOPY: &str = "llvm-objcopy";
/// The files that sccache adds to its key, and sends with each job.
const EXTRA_FILES: &str = "SCCACHE_EXTRAFILES";
/// Clang looks for its device libraries in this folder, and sccache sends those with each job.
const DEVICE_LIBRARIES: &str = "HIP_DEVICE_LIB_PATH";
/// These flags would win over that variable, and sccache does not follow them.
const DEVICE_LIBRARY_FLAGS: &[&str] = &["--rocm-device-lib-path=", "--hip-device-lib-path="];
/// Clang 23 uses its new offload driver, which compiles preprocessed text for the host alone. These
/// flags choose the old driver, and still give the front end the new driver's flag. sccache refuses
/// that flag if it is a word of its own.
const OLD_DRIVER: &[&str] = &["--no-offload-new-driver", "-Xclang=--offload-new-driver"];

/// The parts of the compiler that a worker needs.
#[derive(Serialize, Deserialize)]
pub struct Shipment {
    /// Clang itself, since sccache would ship a launcher without the program that it starts.
    clang: PathBuf,
    /// The flags with which `clang` acts as the compiler's own program does.
    flags: Vec<String>,
    /// The variables that name the other parts.
    variables: Vec<(String, String)>,
}

impl Shipment {
    /// Returns `None` without sccache, or if a worker would not compile as this machine does.
    pub fn find(hip: &Hip, context: &JobContext<'_>) -> Result<Option<Self>> {
        // On other systems, sccache cannot pack a compiler by itself.
        if !cfg!(target_os = "linux") || !context.wrapper.is_some_and(Wrapper::is_sccache) {
            return Ok(None);
        }
        let (compiler, probe) = (&hip.compiler, context.probe);
        let users_files = probe.env.get_unwatched(EXTRA_FILES);
        let question = (&compiler.program, compiler.identity, &hip.installation);
        probe.remember(&("shipment", question, users_files), || {
            Ok(Probed::new(Self::ask(hip, probe)?, []))
        })
    }

    fn ask(hip: &Hip, probe: &Probe<'_>) -> Result<Option<Self>> {
        let program = &hip.compiler.program;
        let Some(plain) = dry_run(hip, probe, program, &[], "hip")? else {
            return Ok(None);
        };
        let real = os::real_path(plain.tools().next().unwrap_or_default())?;
        let as_cpp = vec!["--driver-mode=g++"];
        let mut candidates = vec![
            (real.clone(), as_cpp.clone()),
            (real.clone(), [&as_cpp[..], OLD_DRIVER].concat()),
        ];
        // Before release 19, clang finds other headers if it is not started through the same link.
        if os::real_path(program)? == real {
            candidates.push((program.clone(), Vec::new()));
        }
        for (clang, flags) in candidates {
            // A script in front of clang may add flags, which the worker would then lack.
            let here = dry_run(hip, probe, &clang, &flags, "hip")?;
            if here.is_some_and(|here| here.acts_as(&plain))
                && let Some(there) = dry_run(hip, probe, &clang, &flags, "hip-cpp-output")?
            {
                return Ok(variables(&there, &real, probe)?.map(|variables| Self {
                    clang,
                    flags: text::strings(flags),
                    variables,
                }));
            }
        }
        Ok(None)
    }

    /// Completes a command that compiles an image, and offers a worker its own form of it.
    pub fn offer(self, compile: Command) -> Command {
        let is_kept = |arg: &&Arg| !text::starts_with_any(&arg.word(""), DEVICE_LIBRARY_FLAGS);
        let dropped = compile
            .args
            .iter()
            .filter_map(|arg| for_front_end(&arg.word("")));
        let command = Command::new(&self.clang)
            .args(self.flags)
            .args(compile.args.iter().filter(is_kept).cloned())
            .args(dropped)
            // The worker has no use for the preprocessor's flags.
            .args(["--gpu-bundle-output", "-Qunused-arguments"])
            .output(BUNDLE)
            .envs(&compile.env)
            .envs(&self.variables)
            .wrapped(Wrapping::Anywhere);
        let for_worker = Box::new(WorkerCommand {
            command,
            finish: unbundle,
        });
        (compile.output(IMAGE)).wrapped(Wrapping::LocalOr(Driver::Clang, for_worker))
    }
}

/// Clang's driver drops some flags if its input is preprocessed, although they still matter. The ID
/// names a library's static variables, and a prefix map changes `__builtin_FILE()`. For such a flag,
/// this returns one that reaches the front end.
fn for_front_end(flag: &str) -> Option<String> {
    let (name, value) = flag.split_once('=')?;
    let name = match name {
        "-cuid" | "-fmacro-prefix-map" => name,
        "-ffile-prefix-map" => "-fmacro-prefix-map",
        _ => return None,
    };
    Some(format!("-Xclang={name}={value}"))
}

/// What `clang` would run for an input in `language`. `None` if it would compile no device code.
fn dry_run(
    hip: &Hip,
    probe: &Probe<'_>,
    clang: &Path,
    flags: &[&str],
    language: &str,
) -> Result<Option<ClangDryRun>> {
    let args = PROBE_ARGS.iter();
    let mut command = probe.command(clang);
    command
        .args(flags)
        .args(&hip.installation.flags)
        // Clang 15 refuses this form of `-Xclang`, and sccache refuses the other.
        .args(for_front_end("-cuid=probe"))
        .args(args.map(|&arg| if arg == "hip" { language } else { arg }))
        .envs(hip.installation.env.iter().cloned());
    let exit = probe.run(&mut command, &[(PROBE_SOURCE, "")])?;
    Ok(ClangDryRun::parse(clang, &exit))
}

/// The variables by which sccache sends all that a dry run names, apart from `clang` itself.
/// Returns `None` if a tool is missing, or if a file's name cannot be written in a list of paths.
fn variables(
    run: &ClangDryRun,
    clang: &Path,
    probe: &Probe<'_>,
) -> Result<Option<Vec<(String, String)>>> {
    let mut parts = Vec::new();
    for tool in run.tools() {
        // The bundler refuses to start without llvm-objcopy, although it does not run it here.
        if tool
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(BUNDLER))
        {
            let beside = Some(tool.with_file_name(OBJCOPY)).filter(|it| it.is_file());
            let Some(objcopy) = beside.or_else(|| probe.env.find_program(OBJCOPY)) else {
                return Ok(None);
            };
            parts.push(objcopy);
        }
        // The ordinary command does not need the bundler, so it may be missing.
        match os::real_path(&tool) {
            Ok(real) if real == clang => {}
            Ok(_) => parts.push(tool),
            Err(_) => return Ok(None),
        }
    }
    // A configuration file may include others.
    let mut configuration = CompilerOptions::default();
    for file in &run.configuration_files {
        configuration.add_configuration(file, &SYNTAX)?;
    }
    parts.extend(run.configuration_files.iter().cloned());
    parts.extend(configuration.files);
    parts.sort();
    parts.dedup();

    let users_files = probe.env.get_unwatched(EXTRA_FILES).into_iter();
    parts.extend(users_files.flat_map(std::env::split_paths));
    let Ok(list) = std::env::join_paths(parts) else {
        return Ok(None);
    };
    let mut variables = vec![(EXTRA_FILES.to_owned(), list.display().to_string())];
    if let Some(folder) = run.device_library_folder() {
        let folder = os::real_path(folder)?.display().to_string();
        variables.push((DEVICE_LIBRARIES.to_owned(), folder));
    }
    Ok(Some(variables))
}

fn unbundle(folder: &Path) -> Result<()> {
    // If there is no image, the engine says so.
    let bundle = fs_err::read(folder.join(BUNDLE)).unwrap_or_default();
    offload_bundle::for_each(&bundle, |entries| match entries {
        [OffloadEntry::CodeObject(image)] => Ok(files::write(folder.join(IMAGE), image)?),
        _ => Err(Error::compiler("it does not hold exactly one image")),
    })
    .map_err(|why| Error::compiler(format!("sccache's output is unusable: {}", why.message())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_id_and_the_prefix_maps_of_macros_reach_a_workers_front_end() {
        let flags = "-cuid=a -ffile-prefix-map=b=c -fmacro-prefix-map=d=e -fdebug-prefix-map=f=g \
                     -fuse-cuid=none -O3";
        assert_eq!(
            Vec::from_iter(flags.split(' ').filter_map(super::for_front_end)),
            [
                "-Xclang=-cuid=a",
                "-Xclang=-fmacro-prefix-map=b=c",
                "-Xclang=-fmacro-prefix-map=d=e"
            ]
        );
    }
}
