//! Finding compilers in the layouts that people have, and asking them what they can do.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::{Project, compilers, simple, tools};

fn link(p: &Project, target: &Path, name: &str) {
    std::fs::create_dir_all(p.home.join(name).parent().unwrap()).unwrap();
    symlink(target, p.home.join(name)).unwrap();
}

#[test]
fn nvcc_is_found_in_each_layout() {
    let toolkit = tools::installed("cuda13/nvidia/cu13");
    for (place, variable, why) in [
        ("system/usr/local/cuda", None, "in a usual place"),
        ("system/usr/local/cuda-13.0", None, "in a usual place"),
        (
            "venv/lib/python3.12/site-packages/nvidia/cu13",
            Some(("VIRTUAL_ENV", "venv")),
            "in a Python wheel",
        ),
        (
            "conda",
            Some(("CONDA_PREFIX", "conda")),
            "in the conda environment",
        ),
        ("mine", Some(("CUDA_HOME", "mine")), "under CUDA_HOME"),
        ("mine", Some(("CUDA_PATH", "mine")), "under CUDA_PATH"),
    ] {
        let p = simple("archs = 'sm_80'").without("NVCC").with_lean_flags();
        link(&p, &toolkit, place);
        let p = variable.map_or(p.clone(), |(name, folder)| {
            p.with(name, p.home.join(folder))
        });
        p.build("-v")
            .ok()
            .says(&format!("{place}/bin/nvcc ({why})"));
    }
    // A distribution puts a link to the program alone on PATH.
    let p = simple("archs = 'sm_80'").without("NVCC");
    link(&p, &tools::cuda("nvcc"), "bin/nvcc");
    p.build("-v").ok().says("(on PATH)");
}

#[test]
fn hipcc_or_a_bare_clang_is_found_and_the_platform_is_pinned() {
    let p = simple("archs = 'gfx90a'")
        .without("HIPCC")
        .with_lean_flags()
        .env("HIP_PLATFORM", "nvidia");
    link(&p, &tools::installed("rocm/usr"), "system/opt/rocm");
    p.build("-v")
        .ok()
        .says("opt/rocm/bin/hipcc (in a usual place)");
    let through_hipcc = p.bytes(&p.bundle_path());

    link(&p, &tools::installed("rocm/llvm"), "bare rocm/llvm");
    p.with("ROCM_PATH", p.home.join("bare rocm"))
        .build("-v")
        .ok()
        .says("bare rocm/llvm/bin/clang++ (under ROCM_PATH)");
    assert!(p.bytes(&p.bundle_path()) == through_hipcc);
    p.with("ROCM_PATH", p.home.join("tmp"))
        .build("")
        .fails(2, "ROCM_PATH is");
}

/// The real nvcc, with what it says of itself passed through `sed`.
fn disguised_nvcc(p: Project, edit: &str) -> Project {
    let nvcc = compilers::nvcc();
    let script = p.script(
        "other/nvcc",
        &format!("case $1 in --version|--help) {0:?} $1 | sed -E \"{edit}\";; *) exec {0:?} \"$@\";; esac", nvcc),
    );
    p.env("NVCC", script)
}

#[test]
fn an_unknown_release_is_asked_and_not_refused() {
    let p = disguised_nvcc(simple("archs = 'sm_80'"), "s/13\\.0/99.1/g");
    p.build("-v").ok().says("nvcc 99.1.");
    p.build("--arch sm_990")
        .fails(2, "cannot build sm_990")
        .lacks("Compiled");
}

#[test]
fn a_gpu_newer_than_the_toolkit_is_offered_ptx_and_not_given_it() {
    let p = disguised_nvcc(
        simple(""),
        "s/13\\.0/12.4/g; s/'(sm|compute)_1[0-9]{2}[af]?',?//g",
    );
    p.script(
        "bin/nvidia-smi",
        "echo '0, NVIDIA GeForce RTX 5090, 12.0, 570.1'",
    );
    p.build("--detect")
        .fails(2, "cannot build sm_120")
        .says("nvcc 12.4.")
        .says("older than")
        .says("CUDA 12.8")
        .says("list compute_90")
        .lacks("Compiled");
}

#[test]
fn a_partial_toolkit_is_passed_over_unless_it_is_named() {
    let p = simple("archs = 'sm_80'").without("NVCC");
    link(
        &p,
        &tools::installed("cuda13/nvidia/cu13"),
        "system/usr/local/cuda-13.0",
    );
    for part in ["nvcc", "nvcc.profile"] {
        link(
            &p,
            &tools::cuda(part),
            &format!("system/usr/local/cuda-13.3/bin/{part}"),
        );
    }
    let root = |version: &str| p.home.join(format!("system/usr/local/cuda-{version}"));
    p.build("-v")
        .ok()
        .says("cuda-13.3 is incomplete")
        .says("cuda-13.0/bin/nvcc (in a usual place)");
    p.with("CUDA_HOME", root("13.0"))
        .build("-v")
        .ok()
        .lacks("incomplete");
    p.with("CUDA_HOME", root("13.3"))
        .build("")
        .fails(2, "cuda-13.3 is incomplete")
        .says("(under CUDA_HOME)")
        .says("there is also");
}

#[test]
fn no_host_compiler_is_named_unless_asked_and_the_one_used_is_in_the_key() {
    let p = simple("archs = 'sm_80'");
    p.script("bin/c++", "exit 1");
    p.build("-v").ok().lacks("-ccbin");
    let other = p.script("other/g++", "exec /usr/bin/g++ \"$@\"");
    p.with("NVCC_CCBIN", &other)
        .build("-v")
        .compiles(&["kernels/k.cu [sm_80]"])
        .says("-ccbin")
        .says("the compiler changed");
    // conda names it this way.
    p.with("NVCC_PREPEND_FLAGS", format!(" -ccbin={}", other.display()))
        .build("")
        .compiles(&[]);
}

#[test]
fn a_toolkit_whose_headers_lie_apart_is_judged_by_compiling() {
    let p = simple("archs = 'sm_80'");
    let toolkit = tools::installed("cuda13/nvidia/cu13");
    link(&p, &toolkit.join("nvvm"), "split/nvvm");
    for program in std::fs::read_dir(toolkit.join("bin")).unwrap() {
        let program = program.unwrap();
        link(
            &p,
            &program.path(),
            &format!("split/bin/{}", program.file_name().display()),
        );
    }
    let p = p.with("NVCC", p.home.join("split/bin/nvcc"));
    p.build("").fails(2, "it has no cuda_runtime.h");
    p.with("CPATH", toolkit.join("include")).build("").ok();
}

#[test]
fn a_script_in_front_of_a_compiler_gets_spacks_variables_and_those_that_are_named() {
    let p = simple("archs = 'sm_80'")
        .env("SPACK_CXX", "/usr/bin/g++")
        .env("SITE", "set");
    let p = p.with(
        "NVCC_CCBIN",
        p.script("other/g++", "[ -n \"$SITE\" ] && exec $SPACK_CXX \"$@\""),
    );
    p.build("").fails(2, "GPU_BUILD_PASS_ENV");
    let p = p.env("GPU_BUILD_PASS_ENV", "SITE");
    p.build("").ok();
    p.with("SITE", "another")
        .build("")
        .compiles(&["kernels/k.cu [sm_80]"]);
}
