//! Debian 12's hipcc 5.2 and CUDA 12.9, and runtimes of other versions than the compiler's.

use std::path::Path;

use crate::support::launcher::launching_with_cpp;
use crate::support::{Project, kernel, project, simple, tools};

fn older(p: Project) -> Project {
    assert!(
        Path::new("/usr/bin/hipcc").exists(),
        "install Debian 12's hipcc"
    );
    p.env("HIPCC", "/usr/bin/hipcc")
        .env("NVCC", tools::installed("cuda12.9/bin/nvcc"))
}

#[test]
fn the_advice_for_a_hipcc_that_is_too_old_leads_to_a_build() {
    let p = simple("archs = 'gfx1100'").with_amds_index();
    p.publish_small_rocm("7.14.0", "");
    p.script("bin/hipcc", "exec /usr/bin/hipcc \"$@\"");
    p.build("").fails(2, "toolchain install hip");
    p.gpu("toolchain install hip").ok();
    let pin = "toolchain.hip = \"7.14\"";
    p.build("").fails(2, pin);
    let p = p.manifest(&format!("archs = 'gfx1100'\n{pin}"));
    p.build("").ok();
}

#[test]
fn modules_build_and_equal_a_clean_build() {
    let p = older(project(
        "archs = 'gfx906 gfx1030 sm_61 sm_90a sm_100a sm_120f compute_52'\nhip.force-include = 'hip/hip_runtime.h'",
    ));
    let p = p.file("kernels/a.cu", &kernel("threadIdx.x")).file(
        "kernels/b.cu",
        "namespace { __global__ void k() {} }\nvoid *keep = (void *)k;",
    );
    p.build("-v")
        .ok()
        .says("HIP 5.2")
        .says("nvcc 12.9")
        .says("-include-pch");
    p.exec(
        tools::cuda("cuobjdump"),
        &["-lelf", &p.result("sm_61/a.cubin")],
    )
    .says("sm_61");
    p.exec(
        tools::llvm("llvm-readelf"),
        &["--notes", &p.result("gfx1030/a.hsaco")],
    )
    .says("amdhsa--gfx1030");
    p.assert_equals_clean_build();
    p.gpu("dist --out out").ok();
    p.gpu("inspect out/modules/a.fatbin")
        .says("sm_90a")
        .says("sm_100a")
        .says("sm_120f");
    p.gpu("coverage --gpu sm_75").exits(1).says("driver 575");
    p.gpu("doctor").ok();
}

#[test]
fn a_target_that_they_lack_is_refused_before_anything_compiles() {
    let p = older(simple(""));
    p.build("--arch gfx90a,gfx942")
        .fails(2, "cannot build gfx942")
        .says("ROCm 5.7")
        .lacks("Compiled");
    p.build("--arch gfx1100").fails(2, "cannot build gfx1100");
    p.build("--arch gfx11-generic").fails(2, "ROCm 6.4");
    p.build("--arch sm_110").fails(2, "CUDA 13.0 or later");
}

#[test]
fn their_libraries_link_and_a_launch_returns_the_runtimes_error() {
    let p = older(launching_with_cpp("gfx90a gfx1030 sm_61 sm_80", "")).file(
        "host/second.cu",
        "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#endif\n__global__ void second() {}",
    );
    p.gpu("run --backend hip").prints("101\n");
    assert_eq!(
        p.needed(&p.binary()),
        [
            "libamdhip64.so.5",
            "libc.so.6",
            "libgcc_s.so.1",
            "libstdc++.so.6"
        ]
    );
    assert!(["35\n", "100\n"].contains(&&*p.gpu("run --backend cuda").ok().stdout));

    // With nothing of the C++ library in use, it is not linked.
    p.write(
        "host/l.cu",
        "__global__ void k() {}\nextern \"C\" int launch(const char *) { k<<<1, 1>>>(); return cudaGetLastError(); }",
    );
    p.gpu("run --backend cuda").ok();
    assert_eq!(p.needed(&p.binary()), ["libc.so.6", "libgcc_s.so.1"]);
}

#[test]
fn the_new_hipccs_host_objects_run_with_condas_runtime_and_an_older_major_is_refused() {
    let runtime = tools::installed("hip-runtime/lib");
    let p = launching_with_cpp("gfx90a gfx1100", "")
        .with_all_headers()
        .env("LIBRARY_PATH", &runtime);
    p.gpu("").ok().lacks("warning");
    p.with("LD_LIBRARY_PATH", &runtime)
        .exec(p.binary(), &[])
        .prints("100\n");
    p.with("LIBRARY_PATH", "/usr/lib/x86_64-linux-gnu")
        .gpu("")
        .exits(2)
        .says("is of major version 5, but the compiler is HIP");
}

#[test]
fn the_older_runtimes_struct_and_answer_are_understood() {
    simple("")
        .gpu("targets --detect")
        .fails(2, "tried the HIP runtime: no device");
    let p = simple("").with_amd_gpus(
        Path::new("/usr/include"),
        ["gfx906:sramecc+:xnack-", "gfx1030"],
    );
    p.gpu("targets --detect")
        .prints("gfx906\ngfx1030\n")
        .says("gfx906:sramecc+:xnack- (First)");
}

#[test]
fn a_part_of_clang_that_the_loaders_path_replaces_is_seen() {
    let p = older(simple("archs = 'gfx90a'"));
    p.build("").ok();
    let name = "libclang-cpp.so.15";
    let mut library = std::fs::read(format!("/usr/lib/llvm-15/lib/{name}")).unwrap();
    library.push(0);
    p.write(&format!("../lib/{name}"), library);
    p.with("LD_LIBRARY_PATH", p.home.join("lib"))
        .build("")
        .compiles(&["kernels/k.cu [gfx90a]"])
        .says("the compiler changed");
}
