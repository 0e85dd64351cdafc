//! What passes between the subcommand and the build scripts that cargo runs for it: events as they
//! happen, requests to compress, and a report that outlasts the run.
//!
//! A dependency's script may be of another version. If its format differs, it reports through cargo,
//! as it does under plain cargo.

mod channel;
mod compression;
pub mod emulation;
#[cfg(feature = "cli")]
mod listener;
mod programs;
mod report;

use gpu_prebuilt::internal::{
    DETECTED_VARIABLE, HEADER_PATH_VARIABLES, HIPCC_APPEND, NVCC_APPEND, NVCC_PREPEND,
};

pub use self::channel::Sender;
pub use self::compression::Compressor;
#[cfg(feature = "cli")]
pub use self::listener::Listener;
pub use self::programs::Programs;
pub use self::report::{OutDir, Report};
use crate::support::env::Env;
use crate::targets::{Detection, Device};

/// Raise this when the encoding of an event, a request or the report changes.
const FORMAT: &str = "10";

/// What a script tells cargo once the subcommand has the real error.
pub const FAILED: &str = "the GPU kernels were not built";
pub const KEEP_GOING_VARIABLE: &str = "__GPU_BUILD_KEEP_GOING";
pub const QUICK_VARIABLE: &str = "__GPU_BUILD_QUICK";
/// Lists the packages whose kernels are checked. While it is set, no script compiles anything.
pub const CHECK_VARIABLE: &str = "__GPU_BUILD_CHECK";
/// Lists the packages whose scripts must not take their prebuilt files, which may hold more targets than
/// the list. Commas separate the names.
pub const FROM_SOURCE_VARIABLE: &str = "__GPU_BUILD_FROM_SOURCE";
/// Tells `include_bundle!` where the bundle is. A script sets it only if its latest run built one.
pub const BUNDLE_FOLDER_VARIABLE: &str = "GPU_BUNDLE_DIR";

/// Whether a variable affects the compilers. A script's report lists such variables, since the
/// script's own code may have set them.
pub fn steers_compilers(name: &str) -> bool {
    let others = [
        "CFLAGS",
        "CXXFLAGS",
        "GPU_ARCHS",
        "HIPCC",
        "NVCC",
        "NVCC_CCBIN",
    ];
    [HIPCC_APPEND, NVCC_APPEND, NVCC_PREPEND]
        .iter()
        .chain(HEADER_PATH_VARIABLES)
        .chain(&others)
        .any(|each| *each == name)
}

/// The variable that passes the detected GPUs to the scripts, so that they need not detect them
/// again and cannot disagree.
#[cfg(feature = "cli")]
pub fn detection_variable(detection: &Detection) -> (&'static str, String) {
    if detection.devices.is_empty() {
        // An empty value would count as unset.
        return (DETECTED_VARIABLE, "none".to_owned());
    }
    (
        DETECTED_VARIABLE,
        crate::support::text::list(detection.gpus()),
    )
}

pub fn received_detection(env: &Env) -> Option<Detection> {
    let names = env.get(DETECTED_VARIABLE)?.split(',');
    let devices = names
        .filter_map(|name| name.trim().parse().ok())
        .map(|gpu| (Device::unnamed(gpu), "cargo gpu-build".to_owned()))
        .collect();
    Some(Detection {
        devices,
        ..Detection::default()
    })
}
