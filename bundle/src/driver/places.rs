//! The folders in which a vendor's library is sought, apart from those of the system's loader.

use std::path::{Path, PathBuf};

use crate::home::{HOME_VARIABLE, default_home};
use crate::{Backend, Version};

const WSL_FOLDER: &str = "/usr/lib/wsl/lib";
/// The folder of AMD's wheel among Python's packages.
const WHEEL: &str = "_rocm_sdk_core";

#[derive(Default)]
pub struct Places {
    before_loader: Vec<PathBuf>,
    pub after_loader: Vec<PathBuf>,
    /// A toolchain that was unpacked from Debian's packages. Its runtime is not tried, because it
    /// needs the C library of those packages.
    pub from_debian: Option<PathBuf>,
}

impl Places {
    pub fn of(backend: Backend) -> Self {
        match backend {
            Backend::Hip => Self::of_rocm(),
            Backend::Cuda => Self {
                after_loader: vec![WSL_FOLDER.into()],
                ..Self::default()
            },
        }
    }

    /// ROCm from a wheel or a tarball is not on the loader's path, so it is sought where compilers
    /// are.
    fn of_rocm() -> Self {
        let mut named = library_folders(named_roots());
        // A newer installed runtime must not win over one that the user has named.
        let is_chosen = variable("ROCM_PATH").or(variable("HIP_PATH")).is_some();
        let installed = if is_chosen {
            Vec::new()
        } else {
            installed_toolchains()
        };
        let (from_debian, others): (Vec<_>, Vec<_>) =
            installed.into_iter().partition(|it| is_debians(it));
        let of_hipcc = root_of_hipcc().and_then(|usr| Some(usr.parent()?.to_owned()));

        let mut before_loader = Vec::new();
        // Windows's loader would take the display driver's copy in System32, whatever the user has
        // named. A copy that is shipped beside the program still comes first.
        if cfg!(windows) {
            before_loader.extend(std::env::current_exe().map(|it| it.with_file_name("")));
            before_loader.append(&mut named);
        }
        let others = others.into_iter().flat_map(|root| [root.join(WHEEL), root]);
        Self {
            before_loader,
            after_loader: [named, library_folders(others)].concat(),
            from_debian: of_hipcc
                .filter(|it| is_debians(it))
                .or(from_debian.into_iter().next()),
        }
    }

    /// The libraries that win over the loader's own, even over a newer one.
    pub fn preferred(&self, names: &[&str]) -> Vec<PathBuf> {
        let folders = self.before_loader.iter();
        let paths = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
        paths.filter(|path| path.exists()).collect()
    }

    /// The other paths to try for a library, in order. The bare name stands for the loader's own
    /// search.
    pub fn paths_of(&self, name: &str) -> Vec<PathBuf> {
        let paths = self.after_loader.iter().map(|folder| folder.join(name));
        let existing = paths.filter(|path| path.exists());
        [name.into()].into_iter().chain(existing).collect()
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from)
}

fn root_of_hipcc() -> Option<PathBuf> {
    Some(variable("HIPCC")?.parent()?.parent()?.to_owned())
}

/// The installations that the environment names, and the system's own.
fn named_roots() -> Vec<PathBuf> {
    let variables = |names: &[&str]| Vec::from_iter(names.iter().copied().filter_map(variable));
    let mut roots = variables(&["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"]);
    roots.extend(root_of_hipcc());
    roots.extend(["/opt/rocm", "/opt/rocm/core"].map(PathBuf::from));
    for prefix in variables(&["VIRTUAL_ENV", "CONDA_PREFIX"]) {
        // Windows has `Lib/site-packages`, and other systems have `lib/python3.N/site-packages`.
        let pythons = prefix
            .join("lib")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let folders = pythons
            .map(|python| python.path())
            .chain([prefix.join("Lib")]);
        roots.extend(folders.map(|folder| folder.join("site-packages").join(WHEEL)));
    }
    roots
}

fn library_folders(roots: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let below = if cfg!(windows) { "bin" } else { "lib" };
    let roots = roots
        .into_iter()
        .filter(|root| root.is_absolute() && root.is_dir());
    roots.map(|root| root.join(below)).collect()
}

/// The installations of HIP that `cargo gpu-build toolchain install` has made, with the newest first.
fn installed_toolchains() -> Vec<PathBuf> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let home = variable(HOME_VARIABLE).map(PathBuf::from);
    let Some(home) = home
        .or_else(|| default_home(variable))
        .filter(|it| it.is_absolute())
    else {
        return Vec::new();
    };
    let entries = home.join("toolchains").read_dir().into_iter().flatten();
    let with_version = |entry: std::fs::DirEntry| {
        let version = Version::parse_start(entry.file_name().to_str()?.strip_prefix("hip-")?)?;
        has_receipt(&entry.path()).then(|| (version, entry.path()))
    };
    let mut toolchains = Vec::from_iter(entries.flatten().filter_map(with_version));
    toolchains.sort();
    toolchains.into_iter().rev().map(|(_, root)| root).collect()
}

fn has_receipt(toolchain: &Path) -> bool {
    toolchain.join("gpu-build-receipt.toml").is_file()
}

/// Only Debian's packages unpack into `usr`.
fn is_debians(toolchain: &Path) -> bool {
    has_receipt(toolchain) && toolchain.join("usr").exists()
}
