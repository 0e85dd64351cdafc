//! What bindings make of C++'s types and names.

use crate::bindings::{FILE, assert_is_clean, rustc};
use crate::support::{Project, Run, kernel, project};

fn with_source(archs: &str, source: &str) -> Project {
    project(&format!("archs = '{archs}'\nbindings = '{FILE}'")).file("kernels/types.cu", source)
}

/// A copy of `source` for each list of replacements, so that one build shows them all. Copy 3 is in
/// the namespace `copy3`, and its kernel `k` is `k3`.
fn copies(source: &str, edits: &[&[(&str, &str)]]) -> String {
    let copy = |(number, edits): (usize, &&[(&str, &str)])| {
        let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
        let code = edits.iter().fold(source.to_owned(), edit);
        let code = code.replace(" k(", &format!(" k{number}("));
        format!("namespace copy{number} {{ {code} }}\n")
    };
    edits.iter().enumerate().map(copy).collect()
}

/// What a failed build says of one of the [`copies`].
fn notes_on_copy(run: &Run, number: usize) -> String {
    let names = [format!("`k{number}`"), format!("(`Copy{number}")];
    let is_of_copy = |line: &&str| names.iter().any(|name| line.contains(name));
    let notes: String = run.stderr.lines().filter(is_of_copy).collect();
    notes.replace(&format!("copy{number}::"), "")
}

#[test]
fn every_kind_of_parameter_gets_its_type_from_either_compiler_in_clean_code() {
    let p = with_source("gfx90a sm_80 sm_90 sm_120", include_str!("../data/types.cu"))
.with_all_headers()
        .file("src/main.rs", "#![forbid(unsafe_code)]\nmod kernels;\n#[rustfmt::skip]\n#[allow(clippy::type_complexity)]\nmod types;\n\nfn main() {\n    types::check();\n}\n")
        .file("src/types.rs", include_str!("../data/types.rs"));
    for options in ["--backend hip", "--backend cuda", ""] {
        p.gpu(&format!("bindings {options}"))
            .ok()
            .says("warning: in `types`, `Bits` is bound as 4 opaque bytes: it has bit-fields")
            .says("`Either` is bound as 8 opaque bytes: it is a union");
        rustc(&p, "-o main -D warnings").ok();
        p.exec(p.root.join("main"), &[]).ok();
    }
    p.build("").ok();
    p.build("--backend cuda").ok();
    assert_is_clean(&p);
}

#[test]
fn what_nvcc_lowers_to_an_integer_is_never_taken_for_one() {
    let source = "typedef unsigned long long u64; typedef __int128 wide;
        struct Sum { __int128 total; }; struct Pair { u64 a; long long b; };
        extern \"C\" __global__ void k(Sum *sum, wide w, __int128 *raw, Pair pair, long long n) { sum->total = w; }";
    let p = with_source("sm_80", source);
    p.gpu("bindings")
        .ok()
        .says("`wide` is bound as 16 opaque bytes");
    let code = p.read(FILE);
    for line in [
        "pub struct Sum(());",
        "pub raw: Out<'a, Opaque16Align16>,",
        "pub a: u64,",
        "pub b: i64,",
        "pub n: i64,",
    ] {
        assert!(code.contains(line), "{line}\n{code}");
    }
}

#[test]
fn what_only_clang_describes_is_bound_and_passes_a_build_with_nvcc() {
    let source =
        "enum class Mode : char { On }; struct Unread { int a; }; struct Options { Mode mode; };
        extern \"C\" __global__ void k(Unread *unread, Options options) {}";
    let p = with_source("gfx90a sm_80", source);
    p.gpu("bindings")
        .ok()
        .says("`Unread` is not checked for every target");
    for line in ["pub a: i32,", "pub mode: Mode,"] {
        assert!(p.read(FILE).contains(line), "{line}");
    }
    p.build("--backend cuda").ok();
}

#[test]
fn an_enum_in_a_template_gives_the_kernel_its_name_and_may_not_be_renumbered() {
    let source = "namespace ops { enum class Op : char { Add, Multiply }; }
        template <ops::Op op, unsigned N> __global__ void apply_SM_wide() {}
        template __global__ void apply_SM_wide<ops::Op::Add, 4>();
        template __global__ void apply_SM_wide<ops::Op::Multiply, 4>();";
    let p = with_source("gfx90a sm_80", source);
    p.gpu("bindings").ok();
    assert!(p.read(FILE).contains("pub struct ApplySmWideOpsOpAdd4 {}"));
    p.build("").ok();
    p.write(
        "kernels/types.cu",
        source.replace("Add, Multiply", "Multiply, Add"),
    );
    p.build("").fails(
        1,
        "its template argument `Add` is 0 in the bindings, but has changed for gfx90a, sm_80",
    );
}

#[test]
fn a_build_refuses_a_type_that_has_become_opaque_or_has_ceased_to_be() {
    let header =
        "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#define TEXTURE hipTextureObject_t
        #else\n#define TEXTURE cudaTextureObject_t\n#endif\n";
    let source = "struct P { int a; int b; }; struct Q { int a; int b; }; union U { double d; };
        enum M { A };
        extern \"C\" __global__ void k(P *p, U u, M m, TEXTURE t) { *(char *)p = p->a; }";
    let cases = [
        (
            "cuda",
            &[("int b; }; struct Q", "int b : 4; }; struct Q")][..],
            "`p` is",
        ),
        ("cuda", &[("P *p", "Q *p"), ("p->a", "1")], "`p` is"),
        ("cuda", &[("U u", "float *u")], "`u` is"),
        ("hip", &[("union U", "struct U")], "`u` is"),
        ("hip", &[("M m", "unsigned m")], "`m` is"),
    ];
    let [old, new] = [cases.map(|_| &[][..]), cases.map(|case| case.1)]
        .map(|edits| format!("{header}{}", copies(source, &edits)));
    let p = with_source("gfx90a compute_80", &old).with_all_headers();
    p.gpu("bindings").ok();
    p.write("kernels/types.cu", new);
    for backend in ["hip", "cuda"] {
        let run = p.build(&format!("--backend {backend}")).exits(1);
        for (number, (_, _, place)) in cases.iter().enumerate().filter(|it| it.1.0 == backend) {
            assert!(notes_on_copy(&run, number).contains(place), "{run:?}");
        }
    }
}

const HIDDEN: &str = "enum class Act : unsigned char { Relu, Gelu }; enum class Causal : bool { No, Yes };
    enum class Op { Add, Max }; enum class Reduce { Add, Max }; enum class Side { Left, Right };
    struct Params { Act act; Causal causal; };
    struct Bits { int rows; float scale; bool on : 1; unsigned : 2, kind : 3; union { short s; Act inner; }; };
    union Either { int whole; float real; };
    struct Sum { __int128 total; int first; int second; };
    struct Meters { float v; }; struct Feet { float v; }; struct Handle; struct Other;
    extern \"C\" __global__ void k(Params p, Causal c, Bits b, Either e, Sum sum, Meters m, Feet f, Handle *h, __int128 *w) {}
    template <Op O, Reduce R> __global__ void apply() {}
    template __global__ void apply<Op::Add, Reduce::Add>();
    template <Side S> struct Tag {};
    __global__ void fill(Tag<(Side)0>) {} __global__ void fill(Tag<(Side)1>) {}";

#[test]
fn either_compiler_alone_sees_a_change_that_keeps_every_size() {
    let changes = [
        ("Relu, Gelu", "Gelu, Relu", "the enum of `p.act` has"),
        (
            "int rows; float scale;",
            "float scale; int rows;",
            "the fields of `b`",
        ),
        (": 2,", ": 1,", "kind at bits 66..69"),
        ("short s;", "unsigned short s;", "`b.s` is `i16`"),
        ("float real", "unsigned real", "`e.real` is `f32`"),
        (
            "int first; int second;",
            "int second; int first;",
            "the fields of `sum`",
        ),
        (
            "Meters m, Feet f",
            "Feet m, Meters f",
            "takes `Meters` in the bindings, but now `Feet`",
        ),
        ("Handle *h", "Other *h", "`h` is `Out<Handle>`"),
        (
            "__int128 *w",
            "unsigned __int128 *w",
            "of unsigned __int128`",
        ),
        (
            "Left, Right",
            "Right, Left",
            "now stands for `fill(Tag<Side::Right>)`",
        ),
    ];
    let one_each = changes.map(|(old, new, _)| [(old, new)]);
    let mut edits: Vec<&[_]> = one_each.iter().map(|edit| &edit[..]).collect();
    let mut differences = changes.map(|(.., difference)| difference).to_vec();
    // The symbol stays the same.
    edits.push(&[
        ("Op { Add, Max }", "Op { Max, Add }"),
        ("Op::Add", "Op::Max"),
    ]);
    differences.push("its template argument `Add` is 0 in the bindings, but has changed");
    // The order of a union's members means nothing.
    edits.insert(0, &[("int whole; float real;", "float real; int whole;")]);

    let p = with_source(
        "gfx90a compute_80",
        &copies(HIDDEN, &vec![&[][..]; edits.len()]),
    );
    p.gpu("bindings").ok();
    assert!(p.read(FILE).contains("/// - `kind: u32` at bits 67..70\n"));
    p.write("kernels/types.cu", copies(HIDDEN, &edits));
    for backend in ["hip", "cuda"] {
        let run = p.build(&format!("--backend {backend}")).exits(1);
        assert_eq!(notes_on_copy(&run, 0), "");
        for (number, difference) in (1..).zip(&differences) {
            let notes = notes_on_copy(&run, number);
            assert!(notes.contains(difference), "{difference}\n{}", run.stderr);
        }
    }
}

#[test]
fn either_compiler_alone_sees_a_change_among_base_classes() {
    let source = "struct Rows { int n; }; namespace ns { template <int> struct Dim { int n; }; }
        struct Shape : Rows, ns::Dim<1> {};
        struct Top { float v; }; struct Left : virtual Top { int l; }; struct Right : virtual Top {};
        struct Tail { Tail(); int i; char c; }; struct Small { char s; }; struct Empty {};
        struct Both : Left, virtual Right, virtual Tail, virtual Small, virtual Empty { char own; };
        extern \"C\" __global__ void k(Shape s, Both *b) { b->l = b->v; }";
    let p = with_source("gfx90a compute_80", source);
    p.gpu("bindings").ok();
    let code = p.read(FILE);
    for line in [
        "/// - `n: i32` at 4, from `ns::Dim<1>`\n",
        "/// - `v: f32` at 0 of the virtual base `Top`\n",
    ] {
        assert!(code.contains(line), "{line}\n{code}");
    }
    assert!(!code.contains("Some targets call"), "{code}");
    p.build("").ok();
    for (old, new, difference) in [
        (
            "Rows, ns::Dim<1>",
            "ns::Dim<1>, Rows",
            "`s.n` belongs to `Rows` in the bindings, but now `ns::Dim<1>` for gfx90a, compute_80",
        ),
        (
            "float v",
            "int v",
            "`b.v` is `f32` in the bindings, but now `i32` for gfx90a, compute_80",
        ),
    ] {
        p.write("kernels/types.cu", source.replace(old, new));
        p.build("").fails(1, difference);
    }
}

#[test]
fn the_file_claims_nothing_about_a_lowered_enum_or_a_functions_signature() {
    let source = "enum class Act : unsigned char { Relu, Gelu }; enum Mode { Add, Max };
        struct P { Act act; }; struct F { Mode mode : 2; };
        extern \"C\" __global__ void k(P p, F f, float (*call)(double)) {}";
    let p = with_source("compute_80", source);
    p.gpu("bindings").ok();
    let code = p.read(FILE);
    for line in [
        "pub act: u8,",
        "`mode: u32` at bits 0..2",
        "pub call: FunctionPointer,",
    ] {
        assert!(code.contains(line), "{line}\n{code}");
    }
    for word in ["Relu", "Max", "double", "f64"] {
        assert!(!code.contains(word), "{word}\n{code}");
    }
}

#[test]
fn a_type_may_have_another_name_for_each_vendor() {
    let source = "#ifdef __HIPCC__\n#define Pair AmdPair\n#endif
        struct Pair { int a, b; }; extern \"C\" __global__ void k(Pair pair) {}";
    let p = with_source("gfx90a compute_80", source);
    p.gpu("bindings").ok();
    p.build("--backend cuda").ok();
}

#[test]
fn a_file_of_the_last_release_is_accepted() {
    let p = with_source(
        "gfx90a compute_80",
        include_str!("../data/released-bindings/types.cu"),
    )
    .file(FILE, include_str!("../data/released-bindings/kernels.rs"));
    for options in ["", "--backend cuda"] {
        p.build(options)
            .ok()
            .says("do not list the members of `Bits`");
    }
    p.write("src/main.rs", "mod kernels;\nfn main() {}\n");
    rustc(&p, "--emit metadata -D warnings").ok();
}

#[test]
fn fp8_types_keep_their_formats_apart() {
    let source = "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#include <hip/hip_fp8.h>\n#define FP8(name) __hip_##name
        extern \"C\" __global__ void old(__hip_fp8_e4m3_fnuz *c) {}
        #else\n#include <cuda_fp8.h>\n#define FP8(name) __nv_##name\n#endif
        extern \"C\" __global__ void k(FP8(fp8_e4m3) *a, FP8(fp8x4_e5m2) b) {}";
    let p = with_source("gfx90a sm_90", source).with_all_headers();
    p.gpu("bindings").ok();
    for line in [
        "pub a: Out<'a, float::F8E4M3>,",
        "pub w: float::F8E5M2,",
        "pub c: Out<'a, float::F8E4M3Fnuz>,",
    ] {
        assert!(p.read(FILE).contains(line), "{line}");
    }
}

#[test]
fn a_name_that_several_want_goes_to_none_of_them_with_a_warning() {
    let first = "struct Sort { int n; };\nextern \"C\" __global__ void add_one(Sort s) {}\n";
    let p = with_source("sm_80", first);
    p.gpu("bindings").ok().lacks("warning:");
    assert!(p.read(FILE).contains("pub struct AddOne {"));

    let more = "__global__ void AddOne(Sort s) {}\n__global__ void sort() {}\n__global__ void in() {}\nnamespace { __global__ void hidden() {} }";
    p.write("kernels/types.cu", format!("{first}{more}"));
    p.gpu("bindings")
        .ok()
        .says("several C++ names would be `AddOne` in Rust, so `add_one` is `add_one`")
        .says("so `AddOne` is `AddOne_`")
        .says("`Sort` is a type, so the kernel `sort` is `SortKernel`")
        .says("`hidden` is not bound: it is in an anonymous namespace");
    assert!(
        !p.read(FILE).contains("pub struct AddOne {") && p.read(FILE).contains("pub struct In_ {}")
    );
    p.build("").ok();
}

#[test]
fn modules_of_any_name_share_a_struct_that_they_agree_on() {
    let source =
        |fields: &str| format!("struct Tile {{ {fields} }};\n__global__ void k(Tile tile) {{}}");
    let p = with_source("sm_80", &source("int a;"))
        .file("kernels/loop.cu", &source("int a;"))
        .file("kernels/3d/\"x\".hip", &kernel("1"))
        .file("kernels/self.cu", &source("float a;"))
        .file("src/main.rs", "mod kernels;\nfn main() {\nlet _ = kernels::types::K { tile: kernels::r#loop::Tile { a: 1 } };\nlet _ = kernels::m_self::Tile { a: 1.0 };\nlet _: kernels::m_3d__x_::K;\n}");
    p.gpu("bindings --arch sm_80,gfx90a").ok();
    p.build("--arch sm_80,gfx90a").ok().lacks("warning");
    rustc(&p, "--emit metadata -D warnings").ok();

    std::fs::remove_file(p.root.join("kernels/self.cu")).unwrap();
    p.build("").fails(1, "the module `m_self` is gone");
    p.write("kernels/Loop.cu", kernel("1"));
    p.gpu("bindings")
        .fails(2, "the modules `Loop` and `loop` would both be `r#loop`");
}
