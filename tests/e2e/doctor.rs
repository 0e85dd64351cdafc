//! `doctor` tells broken installations apart, and a failed build gives the same diagnosis, once.

use crate::support::{Project, Run, compilers, simple, tools};

#[track_caller]
fn diagnosed(p: &Project, expected: &str) -> Run {
    p.gpu("doctor").fails(2, expected);
    p.build("--keep-going")
        .fails(2, expected)
        .says_once(expected)
}

/// The real clang with more flags, as an installation might configure it.
fn configured_clang(flags: &str) -> Project {
    let p = simple("archs = 'gfx90a gfx1100'")
        .file("kernels/second.cu", "#include <hip/hip_runtime.h>");
    let script = p.script(
        "other/clang",
        &format!(
            "exec {:?} {} \"$@\" {}",
            tools::llvm("clang++"),
            compilers::hip_flags(),
            flags.replace("$home", p.home.to_str().unwrap())
        ),
    );
    p.env("HIPCC", script)
}

#[test]
fn a_healthy_machine_is_described() {
    let p = Project::new("nothing").with_all_headers();
    std::os::unix::fs::symlink(tools::installed("cuda13/nvidia/cu13"), p.home.join("conda"))
        .unwrap();
    p.script("bin/nvcc", "exit 3");
    p.script("bin/nvidia-smi", "echo '0, H100, 9.0, 580.1'");
    let run = p
        .gpu("doctor")
        .ok()
        .says("hipcc (named by HIPCC)")
        .says("gfx1201")
        .says("sm_90a")
        .says("sm_90 H100, from nvidia-smi")
        .says("The cache at");
    assert_eq!(
        run.says("bin/nvcc (on PATH)\n")
            .says("does not work as a CUDA compiler")
            .count("an empty kernel compiles"),
        2
    );
    p.gpu("doctor --arch sm_70").fails(2, "cannot build sm_70");
    Project::new("nothing")
        .without("NVCC")
        .gpu("doctor")
        .ok()
        .says("no CUDA compiler was found")
        .says("cargo gpu-build toolchain install cuda");
    Project::new("nothing")
        .without("NVCC HIPCC")
        .gpu("doctor")
        .fails(2, "no working GPU compiler");
}

#[test]
fn a_host_compiler_that_is_too_new() {
    let p = simple("archs = 'sm_80 sm_90'");
    let p = p.with(
        "NVCC_CCBIN",
        p.script(
            "other/g++",
            "exec /usr/bin/g++ -w -U__GNUC__ -D__GNUC__=99 \"$@\"",
        ),
    );
    diagnosed(&p, "the host compiler is too new").says("NVCC_CCBIN");
}

#[test]
fn a_clash_with_glibc() {
    // What glibc 2.41 does to CUDA 12.9: it declares a function that the toolkit has, with another
    // exception specification.
    let p = simple("archs = 'sm_80 sm_90'").file(
        "../glibc/bits/mathcalls.h",
        "#include_next <bits/mathcalls.h>\nextern double sinpi(double) noexcept(true);\n",
    );
    diagnosed(
        &p.with("CPATH", p.home.join("glibc")).with_all_headers(),
        "clash with this system's glibc",
    )
    .says("another g++ will not help");
}

#[test]
fn a_gcc_without_its_cpp_headers() {
    let p = configured_clang("--gcc-install-dir=$home/usr/lib/gcc/x86_64-linux-gnu/14")
        .file("../usr/lib/gcc/x86_64-linux-gnu/14/crtbegin.o", "");
    diagnosed(&p, "cannot find the C++ standard headers")
        .says("x86_64-linux-gnu/14")
        .says("libstdc++-14-dev");
}

#[test]
fn missing_device_libraries() {
    diagnosed(
        &configured_clang("--rocm-device-lib-path=$home/tmp"),
        "cannot find ROCm's device libraries",
    )
    .says("rocm-device-libs");
}

#[test]
fn headers_of_another_hip_version() {
    let p = configured_clang("")
        .file(
            "../old/hip/hip_version.h",
            "#define HIP_VERSION_MAJOR 5\n#define HIP_VERSION_MINOR 2\n",
        )
        .file(
            "../old/hip/hip_runtime.h",
            "int old = __builtin_that_is_gone();\n",
        );
    diagnosed(
        &p.with("CPATH", p.home.join("old")),
        "the headers of another HIP version: 5.2",
    );
}
