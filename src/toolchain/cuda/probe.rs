//! Learns what an nvcc is made of and what it supports, by asking it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_bundle::{Backend, Target, Version};
use serde::{Deserialize, Serialize};

use super::diagnose::broken;
use super::dry_run::DryRun;
use super::nvcc::{ccbin, is_plain};
use super::{VENDOR, options};
use crate::job::Compiler;
use crate::job::depfile;
use crate::support::env::program_in;
use crate::support::error::{Error, Result};
use crate::support::files::newest_first;
use crate::support::os;
use crate::toolchain::find::probe::{Probe, Probed};

/// The host compiler for `-ccbin`. By default there is none, since a distribution's nvcc knows best
/// which one suits it.
pub fn host_compiler(from_cxx: Option<&Path>, probe: &Probe<'_>) -> Result<Option<PathBuf>> {
    let env = probe.env;
    let in_flags = options::of_variables(env).host_compiler;
    let path = match (env.get("NVCC_CCBIN").or(in_flags.as_deref()), from_cxx) {
        (Some(folder), _) if Path::new(folder).is_dir() => PathBuf::from(folder),
        (Some(name), _) => env.find_program(name).ok_or_else(|| {
            Error::input(format!("NVCC_CCBIN is `{name}`, which is not a program"))
        })?,
        (None, Some(path)) => path.to_owned(),
        (None, None) => return Ok(None),
    };
    // NVCC_CCBIN may name this machine's native compiler, which a cross build must not use.
    let path = match from_cxx {
        Some(wanted) if wanted != path && is_only_cross_compiler(wanted, &path, probe)? => wanted,
        _ => &path,
    };
    at_plain_path(path, 1, probe).map(Some)
}

/// Whether `compiler` is for a processor that is neither this machine's nor that of `other`.
fn is_only_cross_compiler(compiler: &Path, other: &Path, probe: &Probe<'_>) -> Result<bool> {
    let processor_of = |program: &Path| -> Result<Option<String>> {
        probe.remember(&("-dumpmachine", program), || {
            let exit = probe.run(probe.command(program).arg("-dumpmachine"), &[])?;
            let triple = exit.output.lines().last().filter(|_| exit.succeeded());
            Ok(Probed::new(
                triple.and_then(|it| Some(it.split_once('-')?.0.to_owned())),
                [program.to_owned()],
            ))
        })
    };
    let foreign = processor_of(compiler)?.filter(|it| !it.starts_with(std::env::consts::ARCH));
    let other = match other.is_dir() {
        true => program_in(other, "gcc"),
        false => Some(other.to_owned()),
    };
    match other {
        Some(other) if foreign.is_some() => Ok(processor_of(&other)? != foreign),
        _ => Ok(false),
    }
}

/// nvcc passes its own path and its host compiler's through a shell. So a path with special
/// characters is reached through a symbolic link to the folder `levels` above it.
fn at_plain_path(path: &Path, levels: usize, probe: &Probe<'_>) -> Result<PathBuf> {
    let needs_link = cfg!(unix) && !is_plain(&path.to_string_lossy());
    match path.ancestors().nth(levels) {
        Some(root) if needs_link => {
            let links = probe
                .scratch
                .links(&[("root".to_owned(), root.to_owned())])?;
            Ok(links
                .join("root")
                .join(path.strip_prefix(root).unwrap_or(path)))
        }
        _ => Ok(path.to_owned()),
    }
}

/// The programs that nvcc runs, and that we also run without it.
#[derive(Serialize, Deserialize)]
pub struct Tools {
    pub fatbinary: PathBuf,
    /// `None` for MSVC.
    pub host_compiler: Option<PathBuf>,
    /// The folders of the runtime's headers.
    pub headers: Vec<PathBuf>,
}

pub fn examine(
    found: &Path,
    host_compiler: Option<&Path>,
    probe: &Probe<'_>,
) -> Result<(Compiler, Tools)> {
    let program = at_plain_path(&beside_its_profile(found), 2, probe)?;
    let default_host_compiler = probe
        .env
        .find_program(if cfg!(windows) { "cl" } else { "gcc" });
    let question = ("cuda", &program, host_compiler, default_host_compiler);
    probe.remember(&question, || {
        NvccProber {
            program: &program,
            host_compiler,
            probe,
        }
        .examine()
    })
}

/// nvcc looks for its profile beside the name that it was called by, even if that is a link.
fn beside_its_profile(program: &Path) -> PathBuf {
    let has_profile = |program: &Path| program.with_file_name("nvcc.profile").is_file();
    match os::real_path(program) {
        Ok(real) if !has_profile(program) && has_profile(&real) => real,
        _ => program.to_owned(),
    }
}

struct NvccProber<'a> {
    program: &'a Path,
    host_compiler: Option<&'a Path>,
    probe: &'a Probe<'a>,
}

impl NvccProber<'_> {
    fn examine(&self) -> Result<Probed<(Compiler, Tools)>> {
        let (release, version) = self.release()?;
        let targets = self.targets()?;
        let toolkit = self.toolkit()?;
        let parts = self.parts(&toolkit)?;
        let mut roots = vec![toolkit.root.clone(), os::real_path(&toolkit.root)?];
        roots.dedup();

        let compiler = Compiler {
            backend: Backend::Cuda,
            program: self.program.to_owned(),
            name: format!("nvcc {release}"),
            version,
            release: version,
            targets,
            roots,
            library_folders: toolkit.run.folders_in("LIBRARIES", "-L"),
            identity: self.probe.hash_files(&parts)?,
        };
        let tools = Tools {
            fatbinary: toolkit.require_tool("fatbinary")?,
            host_compiler: toolkit.gnu_host_compiler(),
            headers: self.header_folders(&toolkit)?,
        };
        Ok(Probed::new((compiler, tools), parts))
    }

    fn ask(&self, args: &[&str]) -> Result<String> {
        let mut command = self.probe.command(self.program);
        command.args(ccbin(self.host_compiler)).args(args);
        let exit = self.probe.run(&mut command, &[("empty.cu", "")])?;
        if !exit.succeeded() {
            return Err(self.broken(&exit.transcript()));
        }
        Ok(exit.output)
    }

    fn broken(&self, output: &str) -> Error {
        broken(self.program, output, self.probe.env)
    }

    /// Returns the whole release, such as `13.0.88`, and its first two numbers.
    fn release(&self) -> Result<(String, Version)> {
        let banner = self.ask(&["--version"])?;
        let release = banner
            .split(", V")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next())
            .unwrap_or_default();
        let version = Version::parse_start(release).ok_or_else(|| self.broken(&banner))?;
        Ok((release.to_owned(), version))
    }

    /// Only the help lists the `a` and `f` variants.
    fn targets(&self) -> Result<Vec<Target>> {
        let mut targets: BTreeSet<Target> = BTreeSet::new();
        for allowed in self
            .ask(&["--help"])?
            .split("Allowed values for this option:")
            .skip(1)
        {
            let list = allowed.split('.').next().unwrap_or_default();
            targets.extend(
                list.split('\'')
                    .filter_map(|name| name.parse::<Target>().ok()),
            );
        }
        Ok(targets.into_iter().collect())
    }

    fn toolkit(&self) -> Result<Toolkit> {
        let output = self.ask(&["--dryrun", "-c", "empty.cu"])?;
        let run = DryRun::parse(&output)
            .filter(|run| !run.commands.is_empty())
            .ok_or_else(|| self.broken(&output))?;
        let bin = run
            .variable("_HERE_")
            .map_or_else(|| self.program.with_file_name(""), PathBuf::from);
        let mut path: Vec<PathBuf> =
            std::env::split_paths(run.variable("PATH").unwrap_or_default()).collect();
        path.extend(self.probe.env.folders("PATH"));
        Ok(Toolkit {
            root: bin.parent().unwrap_or(&bin).to_owned(),
            bin,
            path,
            run,
        })
    }

    /// The files that the compiler is made of.
    fn parts(&self, toolkit: &Toolkit) -> Result<BTreeSet<PathBuf>> {
        let mut parts = BTreeSet::from([
            self.program.to_owned(),
            toolkit.bin.join("nvcc"),
            toolkit.bin.join("nvcc.profile"),
            toolkit.bin.join("crt/link.stub"),
        ]);
        for command in &toolkit.run.commands {
            parts.insert(toolkit.require_tool(&command.program)?);
        }
        parts.extend(toolkit.find_tool("nvlink"));
        // gcc itself is a thin driver in front of these.
        if let Some(gcc) = toolkit.gnu_host_compiler() {
            for name in ["cc1plus", "cc1", "as"] {
                let mut question = self.probe.command(&gcc);
                question.arg(format!("-print-prog-name={name}"));
                parts.extend(toolkit.find_tool(self.probe.run(&mut question, &[])?.output.trim()));
            }
        }
        if let Some(folder) = toolkit.run.variable("NVVMIR_LIBRARY_DIR") {
            parts.extend(newest_first(Path::new(folder), "*.bc"));
        }
        // A library's last host pass reads these headers, but no scan does. So they count as part
        // of the compiler.
        for folder in self.header_folders(toolkit)? {
            parts.extend(newest_first(&folder, "crt/*.h"));
            parts.insert(folder.join("fatbinary_section.h"));
        }
        parts.retain(|file| file.is_file());
        Ok(parts)
    }

    /// Nix keeps the runtime's headers apart from nvcc, and only the host compiler knows where.
    fn header_folders(&self, toolkit: &Toolkit) -> Result<Vec<PathBuf>> {
        const HEADER: &str = "cuda_runtime.h";
        let mut folders = toolkit.run.folders_in("INCLUDES", "-I");
        if !folders.iter().any(|folder| folder.join(HEADER).is_file()) {
            let rule = self.ask(&["-M", "empty.cu"]).unwrap_or_default();
            let read = depfile::parse(&rule).unwrap_or_default();
            let header = read
                .iter()
                .map(Path::new)
                .find(|file| file.ends_with(HEADER));
            folders.push(
                header
                    .ok_or_else(|| toolkit.lacks(HEADER))?
                    .with_file_name(""),
            );
        }
        Ok(folders)
    }
}

/// An installation, as its own dry run describes it.
struct Toolkit {
    root: PathBuf,
    bin: PathBuf,
    /// Where nvcc looks for its tools.
    path: Vec<PathBuf>,
    run: DryRun,
}

impl Toolkit {
    fn find_tool(&self, name: &str) -> Option<PathBuf> {
        self.path.iter().find_map(|folder| program_in(folder, name))
    }

    fn require_tool(&self, name: &str) -> Result<PathBuf> {
        self.find_tool(name).ok_or_else(|| self.lacks(name))
    }

    fn gnu_host_compiler(&self) -> Option<PathBuf> {
        if cfg!(windows) {
            return None;
        }
        self.find_tool(&self.run.commands.last()?.program)
    }

    fn lacks(&self, part: &str) -> Error {
        let root = self.root.display();
        Error::input(format!(
            "the CUDA toolkit at {root} is incomplete: it has no {part}"
        ))
        .help(VENDOR.layout.how_to_install)
    }
}
