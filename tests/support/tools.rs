//! The compilers and vendors' tools that `cargo xtask test` installs. A missing one fails the test.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub fn installed(path: &str) -> PathBuf {
    let default = || {
        std::env::home_dir()
            .unwrap()
            .join(".cache/cargo-gpu-build-toolchains")
    };
    let all = std::env::var_os("GPU_BUILD_TOOLCHAINS").map_or_else(default, PathBuf::from);
    // What the tool has installed for xtask is behind a link.
    let mut parts = Path::new(path).iter();
    let toolchain = all.join(parts.next().unwrap());
    let mut path = toolchain.canonicalize().unwrap_or(toolchain);
    path.extend(parts);
    assert!(
        path.exists(),
        "{} is missing: run the tests with `cargo xtask test`",
        path.display()
    );
    path
}

pub fn hipcc() -> PathBuf {
    installed("rocm/usr/bin/hipcc")
}

pub fn llvm(tool: &str) -> PathBuf {
    installed(&format!("rocm/llvm/bin/{tool}"))
}

pub fn cuda(tool: &str) -> PathBuf {
    installed(&format!("cuda13/nvidia/cu13/bin/{tool}"))
}

/// The loader and its arguments, for a program that uses the ROCm libraries, whose C library is
/// newer than the host's.
pub fn rocm_loader() -> (PathBuf, String) {
    let libraries = installed("rocm/usr/lib/x86_64-linux-gnu");
    (
        libraries.join("ld-linux-x86-64.so.2"),
        libraries.display().to_string(),
    )
}

/// Rust's tools and the system's, but nothing that belongs to a GPU vendor.
pub fn path_without_gpu_tools() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("path");
        std::fs::create_dir_all(&folder).unwrap();
        for entry in std::fs::read_dir("/usr/bin").unwrap().map(Result::unwrap) {
            if !["hip", "roc", "amd", "nvcc", "nvidia"]
                .iter()
                .any(|start| entry.file_name().to_string_lossy().starts_with(start))
            {
                std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name())).ok();
            }
        }
        format!(
            "{}:{}",
            Path::new(env!("CARGO")).parent().unwrap().display(),
            folder.display()
        )
    });
    &PATH
}

/// The release of the nvcc that the tests use, such as `13.0.88`.
pub fn nvcc_release() -> String {
    let output = std::process::Command::new(cuda("nvcc"))
        .arg("--version")
        .output()
        .unwrap();
    let banner = String::from_utf8(output.stdout).unwrap();
    let (_, rest) = banner.split_once(", V").unwrap();
    rest.lines().next().unwrap().to_owned()
}

/// The major version of HIP that the tests use, which is also that of its runtime.
pub fn hip_major_version() -> String {
    let header = std::fs::read_to_string(installed("rocm/usr/include/hip/hip_version.h")).unwrap();
    let (_, rest) = header.split_once("#define HIP_VERSION_MAJOR").unwrap();
    rest.split_whitespace().next().unwrap().to_owned()
}
