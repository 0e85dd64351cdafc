//! The key `precompile`: a project's own header is parsed once, and the code stays the same.

use crate::support::{Project, Run, files_in, project};

const SOURCES: [&str; 4] = ["a", "b", "c", "d"];

/// What a header may have, and how a kernel uses it. Clang gets some of these wrong from a PCH.
const PIECES: [(&str, &str); 12] = [
    (
        "static const __device__ int table[2] = {3, 4};",
        "table[*out]",
    ),
    (
        "template <class T> __device__ T twice(T x) { return 2 * x; }\n\
      inline __device__ int four(int x) { return twice(twice(x)); }",
        "four(*out) + twice(1L)",
    ),
    (
        "inline __device__ const char *file() { return __FILE__; }",
        "file()[*out]",
    ),
    (
        "inline __device__ int base() { return __INCLUDE_LEVEL__; }",
        "base()",
    ),
    ("enum { FIRST = __COUNTER__ };", "FIRST + __COUNTER__"),
    (
        "inline __device__ int local(int x) { return [](int y) { return y + 5; }(x); }",
        "local(*out)",
    ),
    (
        "static __global__ void helper(int *p) { *p = 1; }\n\
      inline void start(int *p) { helper<<<1, 1>>>(p); }",
        "0",
    ),
    (
        "static __device__ int knob;\ninline int *knobs_address() { return &knob; }",
        "knob",
    ),
    (
        "static constexpr auto theirs = [] __device__ (int x) { return x + 11; };",
        "theirs(*out) * own(*out)",
    ),
    ("#pragma push_macro(\"SAVED\")", "0"),
    ("#pragma redefine_extname old_name new_name", "0"),
    (
        "template <class F> __device__ const char *name(F) { return __PRETTY_FUNCTION__; }\n\
      template <class T> __device__ const char *name_in(T) { return name([] {}); }",
        "name_in(1)[*out]",
    ),
];
const KNOB: usize = 7;
const LAMBDA: usize = 8;
const PUSH_MACRO: usize = 9;
const PRAGMA: usize = 10;

/// A package whose sources reach `common.h` through a header of their own.
fn with_pieces(table: &str, pieces: &[usize]) -> Project {
    let p = project(&format!(
        "archs = 'gfx90a'\nhip.precompile = 'kernels/common.h'\n{table}"
    ));
    let definitions = Vec::from_iter(pieces.iter().map(|it| PIECES[*it].0)).join("\n");
    // Only a large header pays for its PCH.
    let bulk = "typedef int a_type_that_is_declared_many_times;\n".repeat(3000);
    p.write(
        "kernels/common.h",
        format!("#pragma once\n#include <hip/hip_runtime_api.h>\n{bulk}{definitions}\n"),
    );
    let uses = String::from_iter(pieces.iter().map(|it| format!(" + {}", PIECES[*it].1)));
    for name in SOURCES {
        p.write(
            &format!("kernels/{name}.h"),
            format!("#ifndef OF_{name}\n#define OF_{name}\n#include \"common.h\"\n#endif\n"),
        );
        p.write(
            &format!("kernels/{name}.hip"),
            format!(
                "#include \"{name}.h\"\n#include \"../kernels/common.h\"\n\
                 static constexpr auto own = [] __device__ (int x) {{ return x + 22; }};\n\
                 extern \"C\" __global__ void {name}(int *out) {{ *out = 0{uses}; }}\n"
            ),
        );
    }
    p
}

#[track_caller]
fn assert_same_without_the_key(p: &Project, context: &str) {
    let results = || files_in(&p.root.join(p.result("")));
    let (with_key, manifest) = (results(), p.read("Cargo.toml"));
    p.write("Cargo.toml", manifest.replace("hip.precompile", "# "));
    p.build("-v").ok().lacks("-iquote");
    assert!(!with_key.is_empty() && with_key == results(), "{context}");
    p.write("Cargo.toml", manifest);
}

/// How many of the sources' passes have taken a PCH with the project's header.
fn passes_with_the_header(p: &Project, run: &Run) -> usize {
    let passes = run.stderr.lines().filter(|line| line.contains(".hip -"));
    let pchs = passes.filter_map(|line| line.split_once("-include-pch ")?.1.strip_suffix('`'));
    let has_header = |pch: &&str| crate::support::contains(&p.bytes(pch), "kernels/common.h");
    pchs.filter(has_header).count()
}

#[test]
fn every_pass_takes_the_header_and_sees_an_edit_to_it() {
    let p = with_pieces(
        "library.l.sources = 'kernels/*.hip'",
        &[0, 1, 2, 4, 5, 6, 11],
    );
    let run = p.build("-v").ok().lacks("is not precompiled");
    assert_eq!(passes_with_the_header(&p, &run), 3 * SOURCES.len());
    assert_eq!(run.stderr.matches("plain.s").count(), 1);

    // Clang itself compares only the size.
    let header = p.read("kernels/common.h").replace("{3, 4}", "{5, 6}");
    p.write_backdated("kernels/common.h", &(header + "#warning careful\n"));
    let run = p.build("-v").ok().says("warning: careful");
    assert_eq!(passes_with_the_header(&p, &run), 3 * SOURCES.len());
    assert_same_without_the_key(&p, "after an edit");
}

#[test]
fn unnamed_types_keep_their_numbers() {
    let p = with_pieces("", &[]);
    let unnamed = "template <class T> __global__ void size(int *p) { *p = sizeof(T); }\n\
                   static struct { char a[11]; } one;\n";
    p.write("kernels/common.h", p.read("kernels/common.h") + unnamed);
    let launcher = "static struct { char b[22]; } two;\n\
                    void *pick(int i) { return i ? (void *)size<decltype(two)> : (void *)size<decltype(one)>; }\n";
    p.write("kernels/a.hip", p.read("kernels/a.hip") + launcher);
    p.build("-v").lacks("is not precompiled");
    assert_same_without_the_key(&p, "with unnamed types");
}

#[test]
fn a_header_that_clang_would_get_wrong_is_left_out_with_the_reason() {
    for (piece, table, reason) in [
        (
            KNOB,
            "library.l.sources = 'kernels/*.hip'",
            "its host code uses a device variable",
        ),
        (LAMBDA, "", "a lambda outside a function"),
        (PUSH_MACRO, "", "it has `push_macro`"),
        (PRAGMA, "", "a pragma whose effect clang may lose"),
        (3, "", "its text depends on what the source has before it"),
    ] {
        let p = with_pieces(table, &[piece]);
        let run = p.build("-v").ok().says(reason);
        assert_eq!(passes_with_the_header(&p, &run), 0);
    }
    let p = with_pieces("", &[]);
    p.write("kernels/a.h", "int early;\n#include \"common.h\"");
    p.write(
        "kernels/b.h",
        "#define hipSuccess 0\n#undef hipSuccess\n#include \"common.h\"",
    );
    p.write(
        "kernels/c.h",
        "#pragma push_macro(\"__dparm\")\n#include \"common.h\"",
    );
    p.build("")
        .says("kernels/common.h is not precompiled, since other code comes before it")
        .says("the source has `push_macro` before it")
        .says("too few sources share it for its size")
        .says("it names a macro that the source defines before it");
    p.run("mv", "kernels/common.h kernels/other.h").ok();
    p.build("")
        .fails(2, "`precompile` has kernels/common.h, which is not a file");
}

#[test]
fn a_macro_that_is_pushed_before_a_toolchains_header_is_restored() {
    let p = project("archs = 'gfx90a'");
    for (name, value) in SOURCES.iter().zip(0..) {
        p.write(
            &format!("kernels/{name}.hip"),
            format!(
                "#pragma push_macro(\"hipHostMallocMapped\")\n#include <hip/hip_runtime_api.h>\n\
                 #pragma pop_macro(\"hipHostMallocMapped\")\n\
                 #ifdef hipHostMallocMapped\n__device__ int has_leaked = {value};\n#endif\n\
                 extern \"C\" __global__ void {name}() {{}}\n"
            ),
        );
    }
    p.build("").ok();
    let image = p.bytes(&p.result("gfx90a/a.hsaco"));
    assert!(!crate::support::contains(&image, "has_leaked"));
}

/// `DIFFERENTIAL_CASES` and `DIFFERENTIAL_FIRST` choose the seeds.
#[test]
fn differential_random_headers_give_the_same_bytes() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = number("DIFFERENTIAL_FIRST", 0);
    for seed in first..first + number("DIFFERENTIAL_CASES", 3) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pieces = Vec::from_iter(0..PIECES.len());
        random.shuffle(&mut pieces);
        pieces.truncate(3);
        let kind = [
            "",
            "library.l.sources = 'kernels/*.hip'",
            "library.l = { sources = 'kernels/*.hip', rdc = true }",
        ];
        let flags = [
            "-O3",
            "-O1",
            "-std=c++20",
            "-ffast-math",
            "-fvisibility=hidden",
        ];
        let table = format!(
            "flags = '{}'\n{}",
            random.choice(flags).unwrap(),
            random.choice(kind).unwrap()
        );
        let p = with_pieces(&table, &pieces);
        p.build("").ok();
        assert_same_without_the_key(&p, &format!("seed {seed}: {pieces:?}, {table}"));
    }
}
