//! Flags from every origin: their order, and what they do to the shortcuts.

use crate::support::launcher::{launching, library};
use crate::support::{Project, compilers, files_in, kernel, project, simple};

/// A kernel that compiles only if `condition` holds.
fn asserting(gpu: &str, condition: &str) -> Project {
    project(gpu).file(
        "kernels/k.cu",
        &format!("static_assert({condition});\n{}", kernel("1")),
    )
}

#[test]
fn hipccs_variable_comes_last_even_for_a_bare_clang() {
    let p = asserting("archs = 'gfx90a'\ndefines.V = 1\nflags = '-w'", "V == 2")
        .env("HIPCC_COMPILE_FLAGS_APPEND", "-DV=2 -parallel-jobs=4");
    p.build("").ok();
    p.with_all_headers().build("").ok();
}

#[test]
fn nvccs_variables_stand_on_both_sides_of_the_manifest() {
    asserting(
        "archs = 'sm_80'\ndefines = { A = 2, B = 2 }\nflags = '-w'",
        "A == 2 && B == 3",
    )
    .env("NVCC_PREPEND_FLAGS", "-DA=1")
    .env("NVCC_APPEND_FLAGS", "--define-macro B=3")
    .build("")
    .ok();
}

#[test]
fn an_edit_to_a_nested_response_file_is_seen() {
    let p = project("archs = 'gfx90a'\nflags = '@${SITE}/outer.rsp'")
        .file("kernels/k.cu", &kernel("V"))
        .file("../my site/outer.rsp", "@inner.rsp")
        .file("inner.rsp", "-DV=1");
    let p = p.with("SITE", p.home.join("my site"));
    p.build("").ok();
    p.write("inner.rsp", "-DV=2");
    p.build("")
        .compiles(&["kernels/k.cu [gfx90a]"])
        .says("inner.rsp changed");
}

#[test]
fn an_edit_to_a_file_that_clangs_configuration_includes_is_seen() {
    let p = project("archs = 'gfx90a'")
        .file("kernels/k.cu", &kernel("V"))
        .file("../etc/clang.cfg", "@rocm.cfg")
        .file("../etc/rocm.cfg", "-DV=1");
    let clang = format!(
        "exec {:?} --config={}/etc/clang.cfg \"$@\"",
        compilers::clang(),
        p.home.display()
    );
    let p = p.with("HIPCC", p.script("other/clang", &clang));
    // A probe's answer is remembered only once the files that it rests on are old enough.
    p.build("").ok();
    p.build("").compiles(&[]);
    p.write("../etc/rocm.cfg", "-DV=7 -O0");
    p.build("")
        .compiles(&["kernels/k.cu [gfx90a]"])
        .says("the compiler changed");
    p.write("../etc/rocm.cfg", "-DV=7 -g");
    p.build("")
        .ok()
        .says("because of `-g` from")
        .says("etc/rocm.cfg");
}

#[test]
fn an_unknown_flag_gets_the_plain_command_and_explain_names_it() {
    let p = simple("archs = 'gfx90a sm_80'\nhip.flags = '-funsigned-char'")
        .env("NVCC_APPEND_FLAGS", "-Ofc=max");
    p.build("-v")
        .ok()
        .says("it takes no shortcut because of `-funsigned-char` from the manifest's `flags`")
        .says("it gets the plain command because of `-Ofc=max` from NVCC_APPEND_FLAGS")
        .lacks(" -ptx ");
    p.write("kernels/k.cu", format!("// A comment.\n{}", kernel("1")));
    assert_eq!(p.build("").ok().compiled().len(), 2);
}

#[test]
fn a_file_that_an_unknown_flag_names_is_an_input() {
    let p =
        simple("archs = 'gfx90a'\nflags = '-fprofile-list=a,b=c.txt'").file("a,b=c.txt", "fun:a");
    p.build("").ok();
    p.write("a,b=c.txt", "fun:b");
    p.build("").ok().says("a,b=c.txt changed");
}

fn two_hip_modules(flags: &str, value: &str) -> Project {
    let p = project(&format!("archs = 'gfx90a'\nflags = {flags}"));
    for name in ["a", "b"] {
        let source = format!("#include <hip/hip_runtime.h>\n{}int {name};", kernel(value));
        p.write(&format!("kernels/{name}.hip"), source);
    }
    p
}

#[test]
fn nothing_is_precompiled_without_optimisation() {
    let p = two_hip_modules("'-O0'", "1");
    p.build("-v")
        .ok()
        .lacks("-include-pch")
        .says("no header is precompiled because of `-O0`");
}

#[test]
fn a_forced_header_is_never_precompiled_however_it_arrives() {
    let knob = "#pragma once\n#include <hip/hip_runtime.h>\nstatic __device__ int knob;\n\
                inline void set(int v) { (void)hipMemcpyToSymbol(knob, &v, 4); }";
    let by_flag = two_hip_modules("'--include=knob.h'", "knob").file("knob.h", knob);
    let hidden = two_hip_modules("[]", "knob").file("knob.h", knob);
    let clang = format!(
        "exec {:?} -include {}/knob.h \"$@\"",
        compilers::clang(),
        hidden.root.display()
    );
    let by_script = hidden.with("HIPCC", hidden.script("other/clang", &clang));
    for p in [by_flag, by_script] {
        p.build("").ok();
        p.run("readelf", &format!("-s {}", p.result("gfx90a/a.hsaco")))
            .says("knob");
    }
}

#[test]
fn flags_that_keep_temporary_files_are_left_out_with_a_warning() {
    let p = simple(
        "archs = 'gfx90a sm_80'\nhip.flags = '--save-temps'\ncuda.flags = ['--keep', '-lineinfo']",
    );
    let before = files_in(&p.root);
    p.build("--target-dir ../out")
        .ok()
        .says_once("warning: the flag `--save-temps` from the manifest's `flags` is left out")
        .says_once("warning: the flag `--keep` from the manifest's `flags` is left out");
    assert!(files_in(&p.root) == before);
}

#[test]
fn nvccs_language_and_threads_change_nothing() {
    let rule = "[[package.metadata.gpu.rule]]\ntargets = '>=sm_90'\ndefines.NEW = 1";
    let p = library(
        "sm_80 sm_90",
        &format!("flags = ['-x', 'cu', '--threads', '4']\n{rule}"),
    );
    p.build("")
        .compiles(&["host/l.cu [sm_80]", "host/l.cu [sm_90]", "host/l.cu [host]"])
        .lacks("warning");
}

#[test]
fn tile_kernels_are_not_dropped_from_a_module_in_silence() {
    simple("archs = 'sm_80'\nflags = '--enable-tile'")
        .build("")
        .fails(
            2,
            "`--enable-tile` from the manifest's `flags` cannot be used for a module",
        );
}

#[test]
fn a_distributions_flags_break_no_library_and_the_manifests_win() {
    let cxxflags = "-O2 -flto=auto -std=c++11 -pedantic -Werror -Wno-maybe-uninitialized -pipe \
                    -fno-tree-loop-distribute-patterns -DMINE=1 -Isystem -fcf-protection -march=x86-64";
    for archs in ["sm_80", "gfx90a"] {
        let p = launching(
            archs,
            "defines.MINE = 2\ninclude = 'mine'\nflags = '-std=c++17'",
        )
        .file("system/which.h", "#error")
        .file(
            "mine/which.h",
            "static_assert(MINE == 2 && __cplusplus == 201703);",
        )
        .env("CXXFLAGS", cxxflags);
        p.write(
            "values.h",
            format!("#include <which.h>\n{}", p.read("values.h")),
        );
        let run = p
            .gpu("-v")
            .ok()
            .says("`-flto=auto` from CXXFLAGS is left out")
            .says("-march=x86-64");
        assert_eq!(
            run.count("does not take it"),
            if archs == "sm_80" { 0 } else { 2 }
        );
    }
}

#[test]
fn the_plain_command_takes_host_flags_that_only_clangs_driver_understands() {
    let p = project("archs = 'gfx90a'\nlibrary.l.sources = 'host/l.hip'")
        .file(
            "host/l.hip",
            "#include <hip/hip_runtime.h>\n__global__ void k() {}\n",
        )
        .env("GPU_BUILD_PLAIN", "1")
        .env("CXXFLAGS", "-m64 -fno-plt");
    p.build("-v").ok().says("-m64 -Xarch_host -fno-plt");
}
