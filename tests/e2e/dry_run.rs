//! `--dry-run` shows the final plan: the one that the same command would build.

use crate::support::{kernel, simple};

#[test]
fn an_optional_backend_with_no_compiler_is_left_out_as_in_a_build() {
    let p = simple("archs = 'gfx90a sm_80'\ncuda.optional = true").without("NVCC");
    let run = p.gpu("--dry-run").ok().says("is built without sm_80");
    assert!(run.stdout.contains("gfx90a") && !run.stdout.contains("sm_80"));
    // A shard is part of a release, for which no backend is optional.
    p.gpu("--dry-run --shard 1/1").ok().says("k build build");
}

#[test]
fn what_a_prebuilt_file_serves_is_shown_as_prebuilt() {
    let p = simple("archs = 'compute_80'\nprebuilt = 'k.gpub'").with_program("");
    p.gpu("prebuild").ok();
    p.gpu("--dry-run").ok().says("k prebuilt");
    let plan = p.gpu("--dry-run --message-format json").ok();
    assert_eq!(plan.json("gpu-plan")[0]["prebuilt"], true);
    p.gpu("--dry-run --kernels-only").ok().says("k build");

    p.without("NVCC")
        .gpu("--dry-run --arch sm_86")
        .ok()
        .says("the prebuilt compute_80")
        .says("compute_80\nk prebuilt");
}

#[test]
fn a_stale_prebuilt_file_is_named_with_its_reason() {
    let p = simple("archs = 'compute_80'\nprebuilt = 'k.gpub'").with_program("");
    p.gpu("prebuild").ok();
    p.write("kernels/k.cu", kernel("2"));
    p.gpu("--dry-run")
        .ok()
        .says("the prebuilt bundle cannot be used: kernels/k.cu")
        .says("k build");
}
