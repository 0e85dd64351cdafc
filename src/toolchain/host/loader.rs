//! The folders in which a program's loader must look for the shared libraries that a build found.

use std::path::{Path, PathBuf};

use gpu_bundle::Backend;

use super::link_items::{LinkItem, find_in, search_path};
use crate::job::Compiler;
use crate::plan::Platform;
use crate::support::env::Env;
use crate::support::files::newest_first;
use crate::support::os;
use crate::toolchain::vendor;

const SYSTEM_FOLDERS: &[&str] = &["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// The folder of a shared library, unless the loader must not be given it.
pub fn folder_of(item: &LinkItem) -> Option<PathBuf> {
    let LinkItem::Shared { file, .. } = item else {
        return None;
    };
    let folder = os::real_path(file).ok()?.parent()?.to_owned();
    // A stub would replace the driver. A folder with a C library is the system's own, or else it
    // belongs to another distribution, and then no program of this one would start.
    let is_harmful = folder.ends_with("stubs") || folder.join("libc.so.6").exists();
    (!is_harmful).then_some(folder)
}

/// If `item` is a HIP runtime that was unpacked from Debian's packages, returns those packages' loader.
pub fn own_loader_of(item: &LinkItem) -> Option<PathBuf> {
    let file = match item {
        LinkItem::Shared { name, file } if name == vendor(Backend::Hip).shared_runtime => file,
        _ => return None,
    };
    let folder = os::real_path(file).ok()?.parent()?.to_owned();
    let is_the_systems = SYSTEM_FOLDERS.iter().any(|it| folder.starts_with(it));
    newest_first(&folder, "ld-linux*.so.*")
        .pop()
        .filter(|_| !is_the_systems)
}

/// Where a toolkit has a shared library that a prebuilt library needs.
pub fn folder_by_name(
    name: &str,
    compiler: &Compiler,
    platform: &Platform,
    env: &Env,
) -> Option<PathBuf> {
    let folders = search_path(compiler, platform, env);
    folder_of(&folders.iter().find_map(|it| find_in(it, name, platform))?)
}

/// The HIP runtime that came with a compiler. A program needs one to launch a module, though it
/// links none.
pub fn runtime_for_modules(
    compiler: &Compiler,
    platform: &Platform,
    env: &Env,
) -> Option<LinkItem> {
    // With these variables, the user has told `gpu-bundle` which runtime to open.
    let is_chosen = || env.get("ROCM_PATH").or(env.get("HIP_PATH")).is_some();
    if compiler.backend != Backend::Hip || is_chosen() {
        return None;
    }
    let is_its_own = |folder: &Path| compiler.roots.iter().any(|root| folder.starts_with(root));
    let folders = search_path(compiler, platform, env);
    let mut own = folders.iter().filter(|folder| is_its_own(folder));
    own.find_map(|folder| find_in(folder, vendor(Backend::Hip).shared_runtime, platform))
}
