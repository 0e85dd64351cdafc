//! An archive is read back before it is used.

use crate::support::Project;
use crate::support::launcher::library;

#[test]
fn an_archive_that_would_not_link_or_launch_is_refused() {
    let p = library("gfx90a", "");
    let p = p.with("AR", p.home.join("other/ar"));
    for (edit, expected) in [
        (
            "printf '\\267' | dd of=$object bs=1 seek=18 conv=notrunc",
            "it is for another processor",
        ),
        ("echo IR >$object", "it is not machine code"),
        (
            "echo '.quad __hip_fatbin_0' | as -o $object",
            "it leaves `__hip_fatbin",
        ),
        (
            "objcopy --rename-section .hip_fatbin=.other $object",
            "no device code for gfx90a",
        ),
        (
            "objcopy --redefine-sym __hipRegisterFatBinary=other $object",
            "does not register",
        ),
    ] {
        p.script(
            "other/ar",
            &format!("object=$3\n{edit} || exit\nexec ar \"$@\""),
        );
        p.build("")
            .fails(101, expected)
            .says("host/l.cu")
            .lacks("newer hardware");
    }
    assert!(!p.root.join("target/gpu/debug").exists());
}

#[test]
fn clangs_new_driver_gets_its_own_command_and_keeps_the_kernels() {
    let p = library("gfx90a", "flags = '--offload-new-driver'");
    p.build("")
        .ok()
        .says("it gets the plain command because of `--offload-new-driver`");
    p.gpu(&format!("inspect {}", p.result("liblaunchers.a")))
        .says("fill(int*)");
}

#[test]
fn where_the_new_driver_cannot_get_its_own_command_the_error_names_it() {
    let rule = "[[package.metadata.gpu.rule]]\ntargets = 'gfx90a'\ndefines.OLD = 1";
    library(
        "gfx90a gfx1100",
        &format!("flags = '--offload-new-driver'\n{rule}"),
    )
    .gpu("dist --out out")
    .fails(101, "the object of host/l.cu is unusable")
    .says("`--offload-new-driver` from the manifest's `flags`");
}

#[test]
fn a_cuda_archive_is_the_same_with_and_without_the_replay() {
    let p = library("sm_80", "");
    let archive = |p: &Project| {
        p.build("").ok();
        p.bytes(&p.result("liblaunchers.a"))
    };
    assert!(archive(&p) == archive(&p.with("GPU_BUILD_PLAIN", "1")));
}

#[test]
fn sources_that_differ_only_in_their_extension_are_both_compiled() {
    let p = library("gfx90a", "")
        .manifest("archs = 'gfx90a'\nlibrary.l.sources = 'ops/*'")
        .file("ops/op.cu", "int from_cu() { return 1; }")
        .file("ops/op.cpp", "int from_cpp() { return 2; }");
    p.build("").ok();
    p.run("nm", &p.result("libl.a"))
        .says("from_cu")
        .says("from_cpp");
}
