//! Makes a new download safe to share between projects.

use std::path::Path;

use crate::support::error::{Error, Result};
use crate::support::{files, os};

/// Makes each file read-only, and refuses a link to a file that the pin does not cover. Folders
/// stay writable, so that `rm -rf` can remove them.
pub fn protect(folder: &Path) -> Result<()> {
    protect_below(&os::real_path(folder)?, Path::new(""))
}

fn protect_below(top: &Path, folder: &Path) -> Result<()> {
    os::make_executable(&top.join(folder))?;
    for entry in fs_err::read_dir(top.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            protect_below(top, &path)?;
        } else if metadata.is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            // A link may lead through another link, so resolve it in full.
            let leads_out = os::real_path(entry.path()).is_ok_and(|real| !real.starts_with(top));
            if leads_out || target.has_root() || files::climbs_out(&folder.join(target)) {
                return Err(reaches_outside(&path));
            }
        } else {
            let mut permissions = metadata.permissions();
            permissions.set_readonly(true);
            fs_err::set_permissions(entry.path(), permissions)?;
        }
    }
    Ok(())
}

pub fn reaches_outside(path: &Path) -> Error {
    Error::input(format!("its entry {path:?} reaches outside its folder"))
}
