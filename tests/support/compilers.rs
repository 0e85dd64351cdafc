//! The compilers that a test gets unless it asks for others: the real clang and nvcc, behind
//! scripts that make a small kernel cheap.
//!
//! Both compilers parse the C++ library's maths and thousands of device functions before any
//! source, and that is most of the time that a small kernel takes. The scripts define those
//! headers' include guards, so the headers are skipped. If a vendor renames a guard, its header is
//! read again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{BUILD_SCRIPT, Project, Run, files_in, tools};

const HIP_GUARDS: &str = "_GLIBCXX_CMATH _GLIBCXX_THREAD __CLANG_HIP_MATH_H__ __CLANG_HIP_CMATH_H__
    __CLANG_HIP_LIBDEVICE_DECLARES_H__ __CLANG__CUDA_MATH_FORWARD_DECLARES_H__
    __CLANG_CUDA_COMPLEX_BUILTINS __CLANG_CUDA_WRAPPERS_ALGORITHM __CLANG_CUDA_WRAPPERS_COMPLEX
    __CLANG_CUDA_WRAPPERS_CMATH HIP_INCLUDE_HIP_AMD_DETAIL_HIP_RUNTIME_H
    HIP_INCLUDE_HIP_HIP_VECTOR_TYPES_H HIP_INCLUDE_HIP_AMD_DETAIL_CHANNEL_DESCRIPTOR_H";

const CUDA_GUARDS: &str = "__CUDA_RUNTIME_H__
    __MATH_FUNCTIONS_H__ __MATH_FUNCTIONS_HPP__ __DEVICE_FUNCTIONS_HPP__
    __DEVICE_ATOMIC_FUNCTIONS_H__ __DEVICE_DOUBLE_FUNCTIONS_H__ __SM_20_ATOMIC_FUNCTIONS_H__
    __SM_32_ATOMIC_FUNCTIONS_H__ __SM_35_ATOMIC_FUNCTIONS_H__ __SM_60_ATOMIC_FUNCTIONS_H__
    __SM_20_INTRINSICS_H__ __SM_30_INTRINSICS_H__ __SM_32_INTRINSICS_H__ __SM_35_INTRINSICS_H__
    __SM_61_INTRINSICS_H__ __SM_70_RT_H__ __SM_80_RT_H__ __SM_90_RT_H__ __SM_100_RT_H__
    __TEXTURE_INDIRECT_FUNCTIONS_H__ __SURFACE_INDIRECT_FUNCTIONS_H__";

/// The parts of `cuda_runtime.h` that a kernel and its launch need.
const CUDA_HEADERS: &str = "crt/host_config.h,builtin_types.h,cuda_runtime_api.h,device_launch_parameters.h,crt/common_functions.h,crt/device_functions.h";

fn defines(guards: &str, separator: &str) -> String {
    Vec::from_iter(guards.split_whitespace().map(|name| format!("-D{name}"))).join(separator)
}

/// The flags by which [`clang`] skips headers.
pub fn hip_flags() -> String {
    defines(HIP_GUARDS, " ")
}

/// The flags by which [`nvcc`] skips headers.
pub fn cuda_flags() -> String {
    // nvcc's own `-D` does not reach its last run of the host compiler.
    format!(
        "-Xcompiler {} -D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__ -include {CUDA_HEADERS}",
        defines(CUDA_GUARDS, ",")
    )
}

/// Clang, with no maths, vector types, `threadIdx` or other device functions, and so with no device libraries.
pub fn clang() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let real = tools::llvm("clang++").canonicalize().unwrap();
        let real = real.with_file_name("clang++");
        let flags =
            hip_flags() + " --start-no-unused-arguments -nogpulib --end-no-unused-arguments";
        shared_script("clang", &format!("exec {real:?} {flags} \"$@\""))
    });
    &PATH
}

/// nvcc, with no maths, atomics or intrinsics, and only the C half of the runtime's API.
pub fn nvcc() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let body = format!("exec {:?} {} \"$@\"", tools::cuda("nvcc"), cuda_flags());
        shared_script("nvcc", &body)
    });
    &PATH
}

/// [`clang`], but the test's `fault.sh` runs in place of each compilation.
pub(super) fn faulty_clang() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let body = format!(
            "home=${{HOME%/*}}\nreal() {{ {:?} \"$@\"; }}\nfor word; do\n\
             case $word in '-###'|-E|-H|-emit-pch|--print-supported-cpus) real \"$@\"; exit;; esac\n\
             [ \"$last\" = -o ] && out=$word; last=$word\ndone\n. \"$home/fault.sh\"",
            clang()
        );
        shared_script("faulty-clang", &body)
    });
    &PATH
}

/// A `RUSTC_WRAPPER` that compiles [`BUILD_SCRIPT`] once for each build of the engine, and gives
/// that program to every crate with the same script. Linking it is a third of a small crate's time.
pub(super) fn rustc_wrapper() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let body = format!("script='{}'\n{REUSE_BUILD_SCRIPT}", BUILD_SCRIPT.trim_end());
        shared_script("rustc-wrapper", &body)
    });
    &PATH
}

const REUSE_BUILD_SCRIPT: &str = r#"
case "$*" in *"build_script_build "*" build.rs "*"--extern cargo_gpu_build="*) ;; *) exec "$@";; esac
[ "$(cat build.rs)" = "$script" ] || exec "$@"
for word; do
    case $word in extra-filename=*) suffix=${word#*=};; cargo_gpu_build=*) engine=${word#*=};; esac
    [ "$last" = --out-dir ] && folder=$word; last=$word
done
program=$folder/build_script_build$suffix kept=$engine.script
if [ "$kept" -nt "$engine" ]; then
    cp "$kept" "$program.new" && mv "$program.new" "$program" && echo "$program: build.rs" >"$program.d"
else
    "$@" && cp "$program" "$kept.$$" && mv "$kept.$$" "$kept"
fi"#;

/// Writes a script for all tests. One that is there is kept, since another run may be using it.
fn shared_script(name: &str, body: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compilers");
    let path = folder.join(name);
    let text = format!("#!/bin/sh\n{body}\n");
    if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
        fs::create_dir_all(&folder).unwrap();
        // Another thread's fork would hold a file that we wrote open, and running it would fail.
        let write = r#"printf %s "$1" >"$0.$$" && chmod +x "$0.$$" && mv "$0.$$" "$0""#;
        Run::of(Command::new("sh").args(["-c", write]).arg(&path).arg(text)).ok();
    }
    path
}

/// The files of a cache that holds only what the tool has learnt of these compilers, by probing
/// and hashing them once in this run.
pub(super) fn probed_cache() -> &'static BTreeMap<String, Vec<u8>> {
    static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
        let p = Project::with_empty_cache("crate").manifest("");
        p.write("kernels/k.cu", "");
        for p in [
            p.with("HIPCC", faulty_clang()),
            p.clone(),
            p.clone().with_all_headers(),
        ] {
            // Only a compiler that has been probed can refuse a target.
            for target in ["gfx1999", "sm_990"] {
                p.build(&format!("--arch {target}"))
                    .fails(2, "cannot build");
            }
        }
        let mut files = files_in(&p.home.join("cache"));
        files.retain(|name, _| name.contains("/local/") || name.ends_with("CACHEDIR.TAG"));
        files
    });
    &FILES
}
