//! Downloads what a manifest pins, once for each machine.
//!
//! A source is put together in a staging folder, under a lock, and then renamed to its place. So a
//! folder that exists is whole, and has been checked against its pin.

#[cfg(feature = "http")]
mod archive;
mod git;
#[cfg(feature = "http")]
mod http;

use std::path::{Path, PathBuf};

use gpu_prebuilt::internal::{HOME_VARIABLE, default_home};

use crate::manifest::{Fetch, Pin};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, text, wait};

pub const OFFLINE_VARIABLE: &str = "CARGO_NET_OFFLINE";

/// One source on its way to this machine.
struct Download<'a> {
    fetch: &'a Fetch,
    /// The folder of the package that names it.
    package: &'a Path,
    staging: PathBuf,
    env: &'a Env,
}

/// Where a source lies once it is fetched. Equal pins share a folder, whatever their addresses.
pub fn folder_of(fetch: &Fetch, env: &Env) -> Result<PathBuf> {
    let name = match &fetch.pin {
        Pin::Commit(commit) => format!("git-{commit}"),
        Pin::Sha256(hash) => format!("sha256-{hash}"),
    };
    Ok(home(env)?.join("fetched").join(name))
}

/// The folder for all downloads.
pub fn home(env: &Env) -> Result<PathBuf> {
    if let Some(folder) = env.get(HOME_VARIABLE) {
        return Ok(env.absolute(folder));
    }
    default_home(|name| env.get_unwatched(name).map(str::to_owned)).ok_or_else(|| {
        Error::input("there is no home folder to keep downloads in")
            .help(format!("set {HOME_VARIABLE}"))
    })
}

pub fn is_offline(env: &Env) -> bool {
    env.get_unwatched(OFFLINE_VARIABLE) == Some("true")
}

/// Fetches a source, unless it is there already. Returns its folder.
pub fn ensure(
    fetch: &Fetch,
    package: &Path,
    env: &Env,
    reporter: &mut dyn Reporter,
) -> Result<PathBuf> {
    let folder = folder_of(fetch, env)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    let download = Download {
        fetch,
        package,
        staging: folder.with_extension("partial"),
        env,
    };
    download.install(&folder, reporter).map_err(|error| {
        let name = &fetch.name;
        error
            .context(format!("cannot fetch {name} from {}", fetch.url))
            .at(&fetch.location)
            .help(format!(
                "to use a copy of your own, set {name} to its folder"
            ))
    })?;
    Ok(folder)
}

impl Download<'_> {
    fn install(&self, folder: &Path, reporter: &mut dyn Reporter) -> Result<()> {
        if is_offline(self.env) {
            return Err(Error::input("this build is offline")
                .help("run `cargo gpu-build fetch` while you are online"));
        }
        let Fetch { name, url, .. } = self.fetch;
        fs_err::create_dir_all(folder.with_file_name(""))?;
        let lock = fs_err::File::create(folder.with_extension("lock"))?;
        wait::for_lock(
            lock.file(),
            &format!("another build to fetch {name}"),
            reporter,
        )?;
        if folder.is_dir() {
            return Ok(());
        }
        reporter.status("Fetching", format!("{name} from {url}"));
        // A run that was killed may have left one.
        fs_err::remove_dir_all(&self.staging).ok();
        fs_err::create_dir(&self.staging)?;
        let result = wait::for_download(name, &self.staging, reporter, || self.run())
            .and_then(|files| Ok(fs_err::rename(files, folder)?));
        fs_err::remove_dir_all(&self.staging).ok();
        result?;
        reporter.status(
            "Fetched",
            format!("{name} ({})", text::bytes(files::size_of(folder))),
        );
        Ok(())
    }

    /// Returns the folder in the staging folder that holds the source's files.
    fn run(&self) -> Result<PathBuf> {
        match &self.fetch.pin {
            Pin::Commit(commit) => git::check_out(self, commit),
            #[cfg(feature = "http")]
            Pin::Sha256(hash) => {
                let file = self.staging.join("archive");
                http::download(&self.fetch.url, hash, &file)?;
                archive::unpack(&file, &self.staging.join("files"))
            }
            #[cfg(not(feature = "http"))]
            Pin::Sha256(_) => Err(Error::input("this build script has no HTTP client").help(
                "give the build dependency cargo-gpu-build `features = [\"http\"]`, or run `cargo \
                 gpu-build fetch`",
            )),
        }
    }
}
