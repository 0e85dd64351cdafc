//! Opens the vendors' libraries, and tells one that is absent from one that is broken.

use std::error::Error as _;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use super::DriverError;
use super::places::Places;
use crate::Backend;

const HIP_LIBRARIES: &[&str] = if cfg!(windows) {
    &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"]
} else {
    &[
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "libamdhip64.so.5",
        "libamdhip64.so",
    ]
};

/// Not `libcuda.so`, which may be the toolkit's stub for linking.
const CUDA_LIBRARIES: &[&str] = if cfg!(windows) {
    &["nvcuda.dll"]
} else {
    &["libcuda.so.1"]
};
/// Folders whose libraries are not meant for this program to load.
const IGNORED_FOLDERS: &[&str] = &["stubs", "lib32", "i386-linux-gnu"];

pub struct Opened {
    pub library: Library,
    /// Why a library that would have been preferred does not load.
    pub passed_over: Option<String>,
}

/// A library is opened once and never closed, because the runtimes start threads.
pub fn of(backend: Backend) -> Result<&'static Opened, DriverError> {
    static HIP: OnceLock<Opened> = OnceLock::new();
    static CUDA: OnceLock<Opened> = OnceLock::new();
    let (slot, names) = match backend {
        Backend::Hip => (&HIP, HIP_LIBRARIES),
        Backend::Cuda => (&CUDA, CUDA_LIBRARIES),
    };
    if let Some(opened) = slot.get() {
        return Ok(opened);
    }
    let opened = open(backend, names, &Places::of(backend))?;
    Ok(slot.get_or_init(|| opened))
}

/// Opens the first of `names` that the loader finds or that is in one of `places`. A library that
/// the process has already loaded comes first, since two HIP runtimes must not share a process.
fn open(backend: Backend, names: &[&str], places: &Places) -> Result<Opened, DriverError> {
    let mut passed_over = None;
    let loaded = names.iter().find_map(|name| already_loaded(name));
    if let Some(library) = loaded.or_else(|| load_first(places.preferred(names), &mut passed_over))
    {
        return Ok(Opened {
            library,
            passed_over,
        });
    }
    for name in names {
        if let Some(library) = load_first(places.paths_of(name), &mut passed_over) {
            return Ok(Opened {
                library,
                passed_over,
            });
        }
        if cfg!(target_os = "linux") && passed_over.is_none() {
            let folders = loader_folders()
                .into_iter()
                .chain(places.after_loader.iter().cloned());
            passed_over = folders
                .filter(|folder| !IGNORED_FOLDERS.iter().any(|other| folder.ends_with(other)))
                .find_map(|folder| why_skipped(&folder.join(name)));
        }
    }
    Err(match passed_over {
        Some(fault) => DriverError::broken(backend, fault),
        None => DriverError::absent(backend, why_absent(names, places)),
    })
}

/// Keeps in `passed_over` why the first library that exists does not load.
fn load_first(paths: Vec<PathBuf>, passed_over: &mut Option<String>) -> Option<Library> {
    for path in paths {
        // SAFETY: these are the vendors' libraries, whose initialisers may run at any time.
        let reason = match unsafe { load(&path) } {
            Ok(library) => return Some(library),
            Err(error) => error.source().unwrap_or(&error).to_string(),
        };
        if !is_absent(&path, &reason) {
            passed_over.get_or_insert(format!("{} does not load: {reason}", path.display()));
        }
    }
    None
}

fn why_absent(names: &[&str], places: &Places) -> String {
    let reason = format!("cannot load any of {}", names.join(", "));
    match &places.from_debian {
        Some(toolchain) => format!(
            "{reason}; the runtime in {} is Debian's and needs another C library, so get AMD's with \
             `cargo gpu-build toolchain install hip@10`",
            toolchain.display()
        ),
        None => reason,
    }
}

/// Where Linux's loader looks, apart from the folders that only its cache knows.
fn loader_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let mut folders: Vec<_> = path.iter().flat_map(std::env::split_paths).collect();
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    folders.extend(["/usr/lib64", "/usr/lib"].map(PathBuf::from));
    folders
}

/// Why the loader has skipped a file that exists. A library of another word size is not an error,
/// since systems install one for their 32-bit programs.
fn why_skipped(path: &Path) -> Option<String> {
    const OWN_CLASS: u8 = if cfg!(target_pointer_width = "64") {
        2
    } else {
        1
    };
    path.symlink_metadata().ok()?;
    let mut start = [0; 5];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    let fault = match (read, path.read_link()) {
        (Err(error), Ok(target)) => format!("it is a link to {}: {error}", target.display()),
        (Err(error), _) => error.to_string(),
        _ if start.starts_with(b"\x7fELF") && start[4] != OWN_CLASS => return None,
        _ => "the loader skips it, perhaps because it was built for another processor".to_owned(),
    };
    Some(format!("{} does not load: {fault}", path.display()))
}

/// Whether the loader has failed to find the library itself, rather than one that it needs.
/// Linux's loaders tell that only in their message, and Windows's not at all.
fn is_absent(name: &Path, reason: &str) -> bool {
    if cfg!(target_os = "linux") {
        const ENOENT: i32 = 2;
        // The loader's message has the C library's text for this error, in the program's language.
        let no_file = std::io::Error::from_raw_os_error(ENOENT).to_string();
        let no_file = no_file.trim_end_matches(" (os error 2)");
        let has_other_word_size = reason.ends_with("ELFCLASS32") || reason.ends_with("ELFCLASS64");
        return reason.contains(&format!("{}: ", name.display()))
            && (reason.ends_with(no_file) || has_other_word_size);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    !std::env::split_paths(&path).any(|folder| folder.join(name).exists())
}

/// # Safety
/// The library's initialisers must be safe to run.
#[cfg(not(windows))]
unsafe fn load(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { Library::new(path) }
}

/// HIP's runtime needs libraries that lie beside it, where Windows looks only if it is asked to.
///
/// # Safety
/// The library's initialisers must be safe to run.
#[cfg(windows)]
unsafe fn load(path: &Path) -> Result<Library, libloading::Error> {
    use libloading::os::windows;
    // The flag takes an absolute path with backslashes, and `absolute` writes those.
    let (path, flags) = match std::path::absolute(path) {
        Ok(full) if path.is_absolute() => (full, windows::LOAD_WITH_ALTERED_SEARCH_PATH),
        _ => (path.to_owned(), 0),
    };
    // SAFETY: the caller vouches for the library.
    unsafe { windows::Library::load_with_flags(&path, flags) }.map(Library::from)
}

#[cfg(target_os = "linux")]
fn already_loaded(name: &str) -> Option<Library> {
    use libloading::os::unix;
    const RTLD_NOLOAD: std::ffi::c_int = 4;
    // SAFETY: with RTLD_NOLOAD nothing is loaded, so no initialiser runs.
    unsafe { unix::Library::open(Some(name), unix::RTLD_LAZY | RTLD_NOLOAD) }
        .ok()
        .map(Library::from)
}

#[cfg(windows)]
fn already_loaded(name: &str) -> Option<Library> {
    let library = libloading::os::windows::Library::open_already_loaded(name);
    library.ok().map(Library::from)
}

#[cfg(not(any(target_os = "linux", windows)))]
fn already_loaded(_name: &str) -> Option<Library> {
    None
}

/// # Safety
/// `F` must be the function's true type.
pub unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller vouches for the type.
    let found = unsafe { library.get::<F>(name) };
    found
        .map(|symbol| *symbol)
        .map_err(|_| format!("it has no {name}"))
}
