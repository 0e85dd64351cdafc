//! Clang 19, which ROCm 6.4 has, installed as AMD's packages are.

use std::os::unix::fs::symlink;

use crate::support::launcher::launching_with_cpp;
use crate::support::{Project, kernel, project, simple, tools};

fn with_rocm(p: Project) -> Project {
    let rocm = tools::installed("clang19/opt/rocm");
    p.without("HIPCC")
        .env("ROCM_PATH", &rocm)
        .env("HIP_PATH", &rocm)
}

#[test]
fn a_library_of_two_sources_links_and_a_launch_returns_the_runtimes_error() {
    let runtime = tools::installed("hip-runtime/lib");
    let second = "#include <hip/hip_runtime.h>\nstatic __global__ void fill(int *) {}\n\
                  void *second = (void *)fill;";
    let p = with_rocm(launching_with_cpp("gfx90a gfx1100", ""))
        .file("host/second.cu", second)
        .env("LIBRARY_PATH", &runtime);
    p.gpu("-v")
        .ok()
        .says("clang 19")
        .says("Compiled host/l.cu [gfx90a]");
    p.with("LD_LIBRARY_PATH", &runtime)
        .exec(p.binary(), &[])
        .prints("100\n");
    // The program takes only the first source's object, so the two are also linked whole.
    let archive = p.result("liblaunchers.a");
    p.run(
        "g++",
        &format!("-shared -Wl,--whole-archive {archive} -Wl,--no-whole-archive"),
    )
    .ok();
}

#[test]
fn headers_are_precompiled_although_rocm_is_reached_by_a_link() {
    let p = with_rocm(project("archs = 'gfx90a'"));
    for name in ["a", "b"] {
        let source = format!(
            "#include <hip/hip_runtime.h>\n{}int {name};",
            kernel("threadIdx.x")
        );
        p.write(&format!("kernels/{name}.hip"), source);
    }
    p.build("-v").ok().says("-include-pch");
    let blobs = crate::support::files_in(&p.home.join("cache"));
    assert!(
        blobs
            .values()
            .any(|blob| blob.starts_with(b"#include <hip/hip_runtime.h>\n"))
    );
    p.assert_equals_clean_build();
}

#[test]
fn device_libraries_are_found_where_conda_forge_and_amds_tarballs_put_them() {
    let rocm = tools::installed("clang19/opt/rocm");
    for (compiler, libraries) in [
        ("bin/clang++", "lib"),
        ("bin/amdclang++", "lib/llvm"),
        ("lib/llvm/bin/clang++", "lib/llvm"),
    ] {
        let p = simple("archs = 'gfx90a'");
        // This ROCm has HIP's headers, and no device libraries in any place that clang knows.
        let own = p.at("rocm");
        symlink(rocm.join("include"), own.root.join("include")).unwrap();
        symlink(rocm.join("share"), own.root.join("share")).unwrap();
        let folder = p.at(&format!("rocm/{libraries}")).root;
        symlink(rocm.join("llvm/lib/amdgcn"), folder.join("amdgcn")).unwrap();
        let clang = format!(
            "exec {}/bin/amdclang++ --rocm-path={} \"$@\"",
            rocm.display(),
            own.root.display()
        );
        p.with("HIPCC", p.script(&format!("rocm/{compiler}"), &clang))
            .build("-v")
            .says(&format!("{}/amdgcn/bitcode", folder.display()));
    }
}
