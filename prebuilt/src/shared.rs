//! The names and small rules on which both build scripts, this and the engine's, must agree.

use std::path::{Path, PathBuf};

use gpu_bundle::internal::{Chip, Kind};
use gpu_bundle::{Gpu, Target};

/// The key of `fetch` that says where a prebuilt file lives if the crate does not hold it.
pub const FETCH_KEY: &str = "PREBUILT";
/// The name of that file in the fetched folder.
pub const FETCHED_FILE: &str = "prebuilt.gpub";
/// This script leaves it beside the bundle, in place of the engine's report.
pub const MARKER_FILE: &str = "is-prebuilt";
/// The file beside the bundle from which `include_bundle!` takes the expression for its bytes.
pub const BYTES_FILE: &str = "bytes.rs";
pub const INCLUDED_BYTES: &str = r#"include_bytes!("bundle.gpub")"#;
pub const HOME_VARIABLE: &str = "GPU_BUILD_HOME";
pub const ARCH_VARIABLE: &str = "__GPU_BUILD_ARCH";
pub const ARCH_FROM_VARIABLE: &str = "__GPU_BUILD_ARCH_FROM";
pub const DETECTED_VARIABLE: &str = "__GPU_BUILD_DETECTED";

/// The user's folder for downloads, unless [`HOME_VARIABLE`] names another.
pub fn default_home(variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let places = [
        ("XDG_DATA_HOME", ""),
        ("LOCALAPPDATA", ""),
        ("HOME", ".local/share"),
    ];
    let mut folders = places
        .iter()
        .filter_map(|(name, below)| Some(Path::new(&variable(name)?).join(below)));
    Some(
        folders
            .find(|folder| folder.is_absolute())?
            .join("cargo-gpu-build"),
    )
}

/// Whether some of `held` can stand in for `wanted`, on the GPU that `wanted` is named after.
pub fn serves(held: impl IntoIterator<Item = Target>, wanted: Target) -> bool {
    let mut held: Vec<Target> = held.into_iter().collect();
    if held.contains(&wanted) {
        return true;
    }
    let chip = match wanted.kind() {
        Kind::Amd(id) if !id.processor.is_generic() => Chip::Amd(id),
        Kind::Cubin(arch) => Chip::Nvidia(arch.sm),
        // Machine code would not run on the later GPUs that PTX is wanted for.
        Kind::Ptx(arch) => {
            held.retain(|target| target.is_ptx());
            Chip::Nvidia(arch.sm)
        }
        _ => return false,
    };
    Gpu::from(chip).best(held).is_some()
}

/// Line ends and a byte-order mark are a checkout's doing, and change nothing that a compiler sees.
pub fn without_checkout_effects(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut text = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(body) => {
                text.extend_from_slice(body);
                text.push(b'\n');
            }
            None => text.extend_from_slice(line),
        }
    }
    text
}

/// What a stub tells the user of a library.
pub fn stub_warning(library: &str, package: &str) -> String {
    format!(
        "this is a stub, which leaves out the library `{library}` of {package}, so a program that \
         calls it will not link; unset GPU_BUILD_STUB and DOCS_RS to build one"
    )
}

#[cfg(test)]
mod tests {
    fn serves(held: &str, wanted: &str) -> bool {
        super::serves(
            held.split(' ').map(|name| name.parse().unwrap()),
            wanted.parse().unwrap(),
        )
    }

    #[test]
    fn what_runs_on_a_targets_gpu_stands_in_for_it() {
        assert!(serves("sm_80", "sm_86"));
        assert!(serves("sm_80 compute_80", "sm_120"));
        assert!(serves("gfx11-generic", "gfx1101"));
        assert!(!serves("sm_80", "sm_90"));
    }

    #[test]
    fn one_gpus_code_does_not_stand_in_for_a_wider_target() {
        assert!(!serves("sm_80", "compute_86"));
        assert!(serves("compute_80", "compute_86"));
        assert!(!serves("gfx1100", "gfx11-generic"));
    }
}
