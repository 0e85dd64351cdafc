//! Host code follows cargo's `--target`.

use crate::support::launcher::library;
use crate::support::simple;

const TARGET: &str = "aarch64-unknown-linux-gnu";

#[test]
fn a_library_is_built_for_the_target() {
    for archs in ["sm_87", "gfx90a gfx1100"] {
        let p = library(archs, "");
        p.build(&format!("--target {TARGET}")).ok();
        let archive = format!("target/gpu/{TARGET}/debug/{}/liblaunchers.a", p.name);
        p.exec("readelf", &["-h", &archive])
            .says("Machine: AArch64")
            .lacks("X86-64");
        p.exec(
            "aarch64-linux-gnu-g++",
            &[
                "-shared",
                "-Wl,--whole-archive",
                &archive,
                "-Wl,--no-whole-archive",
                "-o",
                "linked.so",
            ],
        )
        .ok();
        p.gpu(&format!("coverage linked.so --gpu '{archs}'")).ok();
    }
}

#[test]
fn the_targets_compiler_wins_over_one_that_the_shell_names_for_nvcc() {
    let p = library("sm_87", "").env("CXX_aarch64_unknown_linux_gnu", "aarch64-linux-gnu-g++");
    let archive = format!("target/gpu/{TARGET}/debug/{}/liblaunchers.a", p.name);
    for (name, value) in [
        ("NVCC_CCBIN", "g++"),
        ("NVCC_PREPEND_FLAGS", "-ccbin /usr/bin"),
    ] {
        p.with(name, value)
            .build(&format!("--target {TARGET}"))
            .ok();
        p.exec("readelf", &["-h", &archive])
            .says("Machine: AArch64");
    }
}

#[test]
fn the_cc_crates_variables_are_obeyed_and_this_machines_gpu_is_not_detected() {
    let p = library("sm_87", "");
    p.with("CXX_aarch64_unknown_linux_gnu", "no-such-g++")
        .build(&format!("--target {TARGET}"))
        .fails(2, "CXX_aarch64_unknown_linux_gnu is `no-such-g++`");
    p.with("TARGET_CXXFLAGS", "-mcpu=cortex-a78")
        .build(&format!("-v --target {TARGET}"))
        .ok()
        .says("-mcpu=cortex-a78");
    p.build("--target riscv64gc-unknown-linux-gnu")
        .fails(2, "no C++ compiler for riscv64gc");

    let p = simple("archs = 'sm_87'");
    p.build(&format!("-v --target {TARGET}"))
        .ok()
        .lacks("-ccbin");
    p.with("TARGET_CXX", "aarch64-linux-gnu-g++")
        .build(&format!("-v --target {TARGET}"))
        .ok()
        .says("-ccbin");
    p.script("bin/nvidia-smi", "echo '0, RTX 4090, 8.9, 580.1'");
    p.build(&format!("--detect --target {TARGET}"))
        .fails(2, "this is a cross build")
        .lacks("sm_89");
}
