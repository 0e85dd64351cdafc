//! Refuses an include folder that does not exist. A compiler would silently skip it, and might then
//! take a header of the same name from a later folder.

use std::path::Path;

use super::{CompilerOptions, Effect, OptionOrigin};
use crate::fetch;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::files;

/// Only the manifest's folders are checked. Those of `CXXFLAGS` and the like are meant for every
/// package.
pub fn check(options: &CompilerOptions, package: &Path, env: &Env) -> Result<()> {
    for option in &options.list {
        // The compiler puts its sysroot in place of `=`, and `-I-` names no folder.
        let is_path = !option.value.starts_with('=') && option.value != "-";
        if let (Effect::Search, OptionOrigin::Manifest(key), true) =
            (option.effect, &option.origin, is_path)
        {
            check_folder(key, &option.value, package, env)?;
        }
    }
    Ok(())
}

fn check_folder(key: &str, written: &str, package: &Path, env: &Env) -> Result<()> {
    let folder = package.join(written);
    let nearest = folder
        .ancestors()
        .find(|each| each.is_dir())
        .unwrap_or(package);
    let is_empty = nearest
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && fetch::is_submodule(nearest, env) {
        let message = format!(
            "`{key}` has {written}, and the submodule {} is empty",
            nearest.strip_prefix(package).unwrap_or(nearest).display()
        );
        return Err(Error::input(message).help("run `git submodule update --init --recursive`"));
    }
    let Some(missing) = folder
        .strip_prefix(nearest)
        .ok()
        .and_then(|rest| rest.iter().next())
    else {
        return Ok(());
    };
    let entries = files::entries(nearest).into_iter();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    Err(
        Error::input(format!("`{key}` has {written}, which is not a folder"))
            .suggest(&missing.to_string_lossy(), names)
            .help(format!(
                "make the folder before the kernels are built, or remove it from `{key}`"
            )),
    )
}
