//! Precompiled headers and early cutoff save work, and never change a byte.

use crate::support::{Run, kernel, project};

const RUNTIME: &str = "#include <hip/hip_runtime.h>\n";

/// The precompiled header that a source was compiled with in the end.
fn precompiled_for(run: &Run, source: &str) -> Option<String> {
    let line = run
        .stderr
        .lines()
        .rfind(|line| line.contains(&format!("kernels/{source}.hip -c")))
        .unwrap();
    Some(line.split_once("-include-pch ")?.1.to_owned())
}

#[test]
fn headers_are_precompiled_only_where_that_provably_changes_nothing() {
    let body = "#include <assert.h>\nextern \"C\" __global__ void k(int *out) { assert(*out); *out = threadIdx.x + VALUE; }\n";
    let cases = [
        ("direct", format!("// a comment\n{RUNTIME}"), true),
        (
            "conditional",
            format!("#ifndef __HIPCC__\n#error\n#else\n{RUNTIME}#endif\n"),
            true,
        ),
        ("indirect", "#include \"guarded.h\"\n".to_owned(), true),
        ("knob", format!("{RUNTIME}#include \"knob.h\"\n"), true),
        ("ndebug", format!("#define NDEBUG\n{RUNTIME}"), false),
        (
            "tested",
            format!(
                "#ifndef hipStreamNonBlocking\n#define BEFORE\n#endif\n{RUNTIME}#ifndef BEFORE\n#error\n#endif\n"
            ),
            false,
        ),
        (
            "indirectly_tested",
            format!(
                "#define MINE hipStreamNonBlocking\n#if MINE\n#else\n#define BEFORE\n#endif\n{RUNTIME}"
            ),
            false,
        ),
        (
            "code_first",
            format!("typedef int early;\n{RUNTIME}"),
            false,
        ),
    ];
    let p = project("archs = 'gfx90a'\ndefines.VALUE = 1").with_all_headers()
        .file("kernels/guarded.h", &format!("#ifndef GUARDED_H\n#define GUARDED_H\n{RUNTIME}#endif\n"))
        .file("kernels/knob.h", "static __device__ int knob;\ninline void set(int v) { (void)hipMemcpyToSymbol(knob, &v, 4); }\n#undef VALUE\n#define VALUE knob\n");
    for n in 0..2 {
        p.write(
            &format!("kernels/first{n}.hip"),
            format!("{RUNTIME}{}", kernel(&n.to_string())),
        );
    }
    let with_runtime = Some(precompiled_for(&p.build("-v").ok(), "first0").unwrap());
    for (name, start, _) in &cases {
        p.write(
            &format!("kernels/{name}.hip"),
            format!("{start}{body}int in_{name};"),
        );
    }
    let run = p.build("-v").ok();
    for (name, _, is_hoisted) in &cases {
        assert_eq!(
            precompiled_for(&run, name) == with_runtime,
            *is_hoisted,
            "{name}"
        );
    }
    p.assert_equals_clean_build();

    // One file does not pay for a header, but it uses one that is there.
    p.write("kernels/direct.hip", format!("{RUNTIME}{}", kernel("7")));
    p.build("-v")
        .compiles(&["kernels/direct.hip [gfx90a]"])
        .says("-include-pch")
        .lacks("-emit-pch");
    p.write("kernels/direct.hip", kernel("threadIdx.x"));
    p.build("").fails(101, "undeclared identifier 'threadIdx'");
}

#[test]
fn a_header_that_is_included_again_does_not_end_what_is_precompiled() {
    let source = |again: &str| {
        format!(
            "{RUNTIME}{again}#include <hip/hip_fp16.h>\n{}",
            kernel("sizeof(__half)")
        )
    };
    let p = project("archs = 'gfx90a'").with_all_headers();
    for (name, again) in [
        ("a", ""),
        ("b", "#include <stddef.h>\n"),
        ("c", "#include <stdint.h>\n"),
    ] {
        p.write(&format!("kernels/{name}.hip"), source(again));
    }
    let run = p.build("-v").ok().says_once("-emit-pch");
    assert!(
        ["a", "b", "c"]
            .iter()
            .all(|name| precompiled_for(&run, name).is_some())
    );
    p.assert_equals_clean_build();
}

#[test]
fn a_scan_that_skips_the_compilers_own_header_sees_what_a_whole_one_sees() {
    // Clang's header defines the first of these macros, and takes the second back with `#pragma
    // pop_macro`.
    let source = format!(
        "#if defined(__device__) && !defined(__DEVICE__)\n#include \"v.h\"\n#endif\n#include <cmath>\n{RUNTIME}{}",
        kernel("VALUE")
    );
    let p = project("archs = 'gfx90a'\ninclude = 'include'")
        .file("include/v.h", "#define VALUE 1\n")
        .with_all_headers();
    p.write("kernels/a.hip", &source);
    p.build("-v").ok().lacks("-imacros");
    p.write("kernels/a.hip", format!("// a comment\n{source}"));
    for name in ["b", "c"] {
        p.write(&format!("kernels/{name}.hip"), kernel("2"));
    }
    let run = p
        .build("-v")
        .compiles(&["kernels/b.hip [gfx90a]", "kernels/c.hip [gfx90a]"]);
    assert_eq!(
        run.stderr
            .lines()
            .filter(|line| line.contains("kernels/a.hip -E"))
            .count(),
        1
    );
    assert!(
        run.stderr
            .lines()
            .any(|line| line.contains("kernels/a.hip -E") && line.contains("-imacros"))
    );
    p.write("include/v.h", "#define VALUE 2\n");
    p.build("-v")
        .compiles(&["kernels/a.hip [gfx90a]"])
        .says("-imacros");

    // Only the skipped header asks for this one.
    p.write(
        "include/initializer_list",
        "#include_next <initializer_list>\n#define SHADOWED\n",
    );
    p.write(
        "kernels/b.hip",
        format!("#ifndef SHADOWED\n#error\n#endif\n{}", kernel("2")),
    );
    p.build("").ok().says("include/initializer_list appeared");
    p.write(
        "include/initializer_list",
        "#include_next <initializer_list>\n",
    );
    p.build("").exits(101).says("kernels/b.hip:2:2");
}

#[test]
fn the_compilers_own_header_is_not_skipped_where_macros_cannot_stand_for_it() {
    let shadow = "#include_next <cstdlib>\n";
    for text in [
        format!("#pragma once\n{shadow}"),
        format!("{shadow}#if __COUNTER__\n#endif\n"),
    ] {
        let p = project("archs = 'gfx90a'\ninclude = 'include'").file("include/cstdlib", &text);
        for n in 0..3 {
            p.write(&format!("kernels/k{n}.hip"), kernel("1"));
        }
        p.build("-v").ok().says("-dM").lacks("-imacros");
    }
}

#[test]
fn nothing_is_precompiled_for_one_source_or_with_debug_information() {
    let p = project("archs = 'gfx90a'").file("kernels/a.hip", &format!("{RUNTIME}{}", kernel("1")));
    p.build("-v").ok().lacks("pch");
    let p = p
        .manifest("archs = 'gfx90a'\nflags = ['-g']")
        .file("kernels/b.hip", &format!("{RUNTIME}{}", kernel("2")));
    p.build("-v").ok().lacks("pch");
}

#[test]
fn an_edit_that_a_target_does_not_see_compiles_nothing_for_it() {
    let header = |comment: &str, amd: u32| {
        format!("{comment}#ifdef __gfx90a__\n#define VALUE {amd}\n#else\n#define VALUE 0\n#endif\n")
    };
    let p = project("archs = ['gfx90a', 'gfx1100', 'sm_80']").file("kernels/v.h", &header("", 1));
    p.write(
        "kernels/k.cu",
        format!("#include \"v.h\"\n{}", kernel("VALUE")),
    );
    p.build("").ok();
    p.write("kernels/v.h", header("// a new line\n", 1));
    p.build("")
        .compiles(&[])
        .says("kernels/v.h changed, but what the compiler would read is the same");
    p.write("kernels/v.h", header("", 2));
    p.build("").compiles(&["kernels/k.cu [gfx90a]"]);
    p.clone()
        .manifest("archs = ['gfx90a', 'gfx1100', 'sm_80']\ndefines.UNUSED = 1")
        .build("")
        .compiles(&[]);
    p.assert_equals_clean_build();
}

#[test]
fn edits_that_hide_from_the_preprocessor_are_still_compiled() {
    let unroll = |n: u32| {
        format!(
            "#define M {n}\n#define N M\n__global__ void k(volatile int *x, int n) {{\n#pragma unroll N\nfor (int i = 0; i < n; i++) x[i] = i; }}"
        )
    };
    let raw = |gap: &str| {
        format!(
            "__device__ char text[] = R\"(a\n{gap}b)\";\n{}",
            kernel("text[*out]")
        )
    };
    let lambda = |gap: &str| {
        format!(
            "template <class F> __device__ int f(F, int i) {{ return __PRETTY_FUNCTION__[i]; }}\n{}",
            kernel(&format!("f({gap}[] {{}}, *out)"))
        )
    };
    for (gpu, before, after) in [
        (
            "archs = 'gfx90a sm_80'",
            kernel("__builtin_LINE()"),
            format!("\n{}", kernel("__builtin_LINE()")),
        ),
        (
            "archs = 'gfx90a'",
            kernel("1 + __builtin_COLUMN()"),
            kernel("1 +     __builtin_COLUMN()"),
        ),
        ("archs = 'gfx90a'", unroll(2), unroll(8)),
        ("archs = 'gfx90a sm_80'", raw(""), raw("\n")),
        ("archs = 'gfx90a'", lambda(" "), lambda("      ")),
        (
            "archs = 'gfx90a sm_80'\nhip.flags = '-g'\ncuda.flags = '-lineinfo'",
            kernel("1"),
            format!("\n{}", kernel("1")),
        ),
    ] {
        let p = project(gpu).file("kernels/k.cu", &before);
        let jobs = p.build("").ok().compiled().len();
        p.write("kernels/k.cu", &after);
        assert_eq!(p.build("").ok().compiled().len(), jobs, "{after}");
    }
}

#[test]
fn nvcc_names_no_position_in_a_pretty_function_so_a_moved_one_is_not_compiled() {
    let source = format!(
        "template <class F> __device__ int f(F, int i) {{ return __PRETTY_FUNCTION__[i]; }}\n{}",
        kernel("f([] {}, *out)")
    );
    let p = project("archs = 'sm_80 compute_80'").file("kernels/k.cu", &source);
    p.build("").ok();
    p.write("kernels/k.cu", format!("// A comment.\n\n{source}"));
    p.build("").compiles(&[]);
    p.assert_equals_clean_build();
}

#[test]
fn ptx_and_cubin_share_one_front_end_and_ptxas_is_cached() {
    let p = project("archs = 'compute_80'").file("kernels/k.cu", &kernel("1 + 1"));
    p.build("").ok();
    p.build("-v --arch sm_80,compute_80")
        .ok()
        .says_once(" -cubin ")
        .lacks(" -ptx ");
    p.write("kernels/k.cu", kernel("2"));
    p.build("-v --arch sm_80,compute_80")
        .ok()
        .says_once(" -ptx ")
        .lacks(" -cubin ");
}
