//! `--dry-run` shows the final plan: the one that the same command would build.

use crate::support::{kernel, project, simple};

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
    assert_eq!(plan.json("gpu-plan")[0]["action"], "prebuilt");
    p.gpu("--dry-run --kernels-only").ok().says("k build");

    p.without("NVCC")
        .gpu("--dry-run --arch sm_86")
        .ok()
        .says("the prebuilt compute_80")
        .says("from its prebuilt file")
        .says("compute_80\nk prebuilt");
}

#[test]
fn a_stub_and_a_shard_say_that_they_build_less() {
    let p = simple("archs = 'sm_80'");
    let stub = p.with("GPU_BUILD_STUB", "1");
    stub.gpu("--dry-run").ok().says("k stub");
    p.gpu("--dry-run --shard 1/2").ok().says("all 2 shards");
}

#[test]
fn a_plan_that_no_compiler_is_left_for_keeps_the_last_results() {
    let p = simple("archs = 'compute_80'\ncuda.optional = true");
    p.build("").ok();
    let p = p.without("NVCC");
    p.gpu("--dry-run").ok().says("has nothing to build");
    p.build("").fails(2, "there is nothing to build");
    assert_eq!(p.images(), ["k compute_80"]);
}

#[test]
fn prebuilt_modules_of_an_optional_backend_stay_when_only_a_library_is_compiled() {
    let manifest = "archs = 'gfx90a compute_80'\nprebuilt = 'k.gpub'\nhip.optional = true\n\
                    library.l = { sources = 'host/l.cu', backend = 'cuda' }";
    let p = simple(manifest)
        .file("host/l.cu", &kernel("1"))
        .with_program("");
    p.gpu("prebuild").ok();
    p.without("HIPCC")
        .env("CXXFLAGS", "-DOTHER")
        .gpu("--dry-run")
        .ok()
        .says("k prebuilt prebuilt")
        .says("CXXFLAGS")
        .lacks("is built without");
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

#[test]
fn an_archive_of_link_that_does_not_exist_yet_is_named_beside_the_plan() {
    let p = project("archs = 'sm_80'\nlibrary.l = { sources = 'host/l.cu', link = 'lib/libv.a' }")
        .file("host/l.cu", &kernel("1"));
    let warning = "libv.a, which does not exist yet";
    p.gpu("--dry-run").says(warning).says("host/l.cu build");
    let stub = p.with("GPU_BUILD_STUB", "1");
    stub.gpu("--dry-run").lacks(warning);
    p.write("lib/libv.a", "!<arch>\n");
    p.gpu("--dry-run").lacks(warning);
}
