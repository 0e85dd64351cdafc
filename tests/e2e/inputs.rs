//! Inputs that no depfile lists, and inputs that change while a job runs.

use crate::support::launcher::library;
use crate::support::{Project, contains, kernel, project};

const JOB: &[&str] = &["kernels/k.cu [gfx90a]"];

/// During the first compile, `there` is run before clang reads anything, and `back` after it has.
fn there_and_back(there: &str, back: &str) -> Project {
    let once = format!(
        "[ -e $home/done ] && {{ real \"$@\"; exit; }}; touch $home/done\n{there}; real \"$@\"; {back}"
    );
    project("archs = 'gfx90a'\ninclude = ['first', 'current']")
        .file(
            "kernels/k.cu",
            &format!("#include <v.h>\n{}", kernel("VALUE")),
        )
        .file("first/other.h", "")
        .file("one/v.h", "#define VALUE 1")
        .file("two/v.h", "#define VALUE 2")
        .faulty_clang(&once)
}

#[test]
fn what_is_changed_and_put_back_during_a_compile_is_not_taken_for_the_result() {
    for (there, back) in [
        ("cp -p one/v.h $home; cp two/v.h one", "cp -p $home/v.h one"),
        ("ln -sfn two current", "ln -sfn one current"),
        ("cp two/v.h first", "rm first/v.h"),
    ] {
        let p = there_and_back(there, back);
        p.run("ln", "-s one current").ok();
        p.build("").compiles(JOB);
        p.assert_equals_clean_build();
        p.build("").compiles(&[]);
    }
}

#[test]
fn a_folder_that_never_rests_does_not_stop_the_build_but_its_result_is_not_kept() {
    let p = there_and_back("", "").faulty_clang("real \"$@\"; touch first/swap$$");
    p.run("ln", "-s one current").ok();
    for _ in 0..2 {
        p.build("").compiles(JOB).says("it is not cached");
    }
}

#[test]
fn a_file_that_inline_assembly_reads_is_an_input() {
    let table = r#"asm(".section .rodata\n.incbin \"table.bin\"\n.text");"#;
    for archs in ["gfx90a", "sm_80"] {
        let p = library(archs, "")
            .file("host/l.cu", table)
            .file("table.bin", "AAAA");
        p.build("").ok();
        p.build("").lacks("Building");
        p.write("table.bin", "BBBB");
        p.build("").ok();
        assert!(
            contains(&p.bytes(&p.result("liblaunchers.a")), "BBBB"),
            "{archs}"
        );
    }
}

#[test]
fn assembly_that_reads_a_file_of_a_computed_name_is_never_cached() {
    let source = r#"#define NAME "body.s"
        extern "C" __global__ void k() { asm volatile(".include \"" NAME "\""); }"#;
    let p = project("archs = 'gfx90a'")
        .file("kernels/k.cu", source)
        .file("body.s", "s_nop 1")
        .with_listing();
    let before = p.gpu("run --explain").ok().says("it is not cached").stdout;
    p.write("body.s", "s_nop 2");
    assert_ne!(p.cargo("run").ok().stdout, before);
}

#[test]
fn a_file_that_has_embed_asks_for_is_seen_when_it_appears() {
    let source = format!("#if __has_embed(\"option.bin\")\n{}#endif", kernel("1"));
    let p = project("archs = 'gfx90a'").file("kernels/k.cu", &source);
    p.build("").ok();
    p.write("kernels/option.bin", "x");
    p.build("")
        .compiles(JOB)
        .says("kernels/option.bin appeared");
}

#[test]
fn a_link_to_a_system_folder_is_seen_when_it_is_moved() {
    let p = project("archs = 'sm_80'").file(
        "kernels/k.cu",
        &format!("#include <v.h>\n{}", kernel("VALUE")),
    );
    for version in [1, 2] {
        p.write(&format!("../{version}/v.h"), "#include \"inner.h\"");
        p.write(
            &format!("../{version}/inner.h"),
            format!("#define VALUE {version}"),
        );
    }
    let p = p.with("CPLUS_INCLUDE_PATH", p.home.join("current"));
    for version in [1, 2] {
        p.run("ln", &format!("-sfn {version} ../current")).ok();
        p.build("").compiles(&["kernels/k.cu [sm_80]"]);
    }
}

#[test]
fn an_edit_to_a_header_that_gcc_skipped_as_a_copy_is_seen() {
    let header = |value: u32| format!("#pragma once\n#undef VALUE\n#define VALUE {value}\n");
    let p = project("archs = 'sm_80'")
        .file(
            "kernels/k.cu",
            &format!("#include \"a.h\"\n#include \"b.h\"\n{}", kernel("VALUE")),
        )
        .file("kernels/a.h", &header(1));
    p.run("cp", "-p kernels/a.h kernels/b.h").ok();
    p.build("").ok();
    p.write("kernels/b.h", header(2));
    p.build("").compiles(&["kernels/k.cu [sm_80]"]);
}

#[test]
fn a_macro_that_a_pragma_reaches_by_pasting_is_seen() {
    let source = "#define UNROLL(t) UNROLL_##t\n__global__ void k(volatile int *x, int n) {\n\
                  #pragma unroll UNROLL(float)\nfor (int i = 0; i < n; i++) x[i] = i; }";
    let p = project("").file("kernels/k.cu", source);
    for count in [2, 8] {
        let manifest = format!("archs = 'gfx90a'\ndefines.UNROLL_float = {count}");
        p.clone().manifest(&manifest).build("").compiles(JOB);
    }
}
