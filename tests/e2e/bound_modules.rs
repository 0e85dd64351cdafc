//! A module's variables and templates in the file of bindings.

use crate::bindings::{FILE, assert_is_clean, refused, refused_by_rustc, rustc};
use crate::support::{Project, project};

fn module(archs: &str, source: &str) -> Project {
    project(&format!("archs = '{archs}'\nbindings = '{FILE}'")).file("kernels/ops.cu", source)
}

const VARIABLES: &str = r#"
struct Params { int n; const float *weights; };
__constant__ float rope[64];
__device__ unsigned counter = 3;
__constant__ Params params;
namespace ns { __device__ double hitCount[2][3]; }
__device__ float *cursor;
__device__ const int fixed[2] = {1, 2};
__attribute__((managed)) __device__ int managed;
extern "C" __global__ void k(float *out, int i) {
  __shared__ int tile[4];
  static int calls;
  tile[i] = calls++;
  *out = fixed[i] + tile[0];
}
"#;

#[test]
fn either_compiler_binds_each_variable_that_a_program_can_write() {
    let p = module("gfx90a sm_80 compute_80", VARIABLES);
    p.gpu("bindings").ok().lacks("warning");
    let code = p.read(FILE);
    let rope = r#"pub const ROPE: gpu_bundle::Global<[f32; 64]> = gpu_bundle::Global::new("ops", c"rope", c"rope");"#;
    assert!(code.contains(rope) && !code.contains("Only some"), "{code}");
    assert_eq!(code.matches("Global::new").count(), 5, "{code}");
    for backend in ["hip", "cuda"] {
        p.gpu(&format!("bindings --check --backend {backend}")).ok();
    }
    refused_by_rustc(
        &p,
        "use gpu_bundle::{Global, Out}; use kernels::ops::*;",
        &[
            ("", "let _: Global<u32> = COUNTER;"),
            ("", "let _: Global<Params<'_>> = PARAMS;"),
            ("", "let _: Global<[[f64; 3]; 2]> = NS_HIT_COUNT;"),
            ("", "let _: Global<Out<'_, f32>> = CURSOR;"),
            ("E0308", "let _: Global<[f64; 64]> = ROPE;"),
            ("E0308", "let _: Global<[f32; 32]> = ROPE;"),
            ("E0425", "let _ = FIXED;"),
        ],
    );

    let edits = [("[64]", "[32]"), ("int n", "float n"), ("counter", "total")];
    let edit = |source: String, (old, new): &(&str, &str)| source.replace(old, new);
    p.write(
        "kernels/ops.cu",
        edits.iter().fold(VARIABLES.to_owned(), edit),
    );
    refused(p.build(""), "the variable `counter` (`COUNTER`) is gone")
        .says("`rope` is `[f32; 64]` in the bindings, but now `[f32; 32]` for gfx90a, sm_80, compute_80")
        .says("`params.n` is `i32` in the bindings, but now `f32`")
        .says("warning: the bindings lack the variable `total` of `ops`");
}

#[test]
fn what_the_two_compilers_name_or_hide_differently_is_matched_or_warned_of() {
    let source = "#ifdef __HIPCC__\n#define WAVE 64\n#else\n#define WAVE 32\n#endif
        __device__ int lanes[WAVE]; static __constant__ int table[4];
        __device__ struct { struct { int n; } inner; } config;
        template <class T, T V> __global__ void fill(T *to, wchar_t *text) {}
        template __global__ void fill<int, 1>(int *, wchar_t *);
        template <auto N> __global__ void any() {}
        template __global__ void any<1>(); template __global__ void any<1u>();
        extern \"C\" __global__ void k(int *out) { *out = table[*out] + config.inner.n; }";
    let p = module("gfx90a compute_80", source);
    p.gpu("bindings")
        .ok()
        .says("`lanes` is not bound: its type differs between targets")
        .says("`table` is static, so a program cannot reach it on AMD's GPUs");
    let code = p.read(FILE);
    assert!(code.contains("/// Only some targets have it.\n    pub const TABLE:"));
    for line in [
        "Global<UnnamedConfig>",
        "pub inner: UnnamedConfigInner,",
        "pub type FillI32_1<'a> = Fill<'a, i32, 1>;",
        "HIP_NAME: &'static CStr = c\"_Z4fillIiTnT_Li1EEvPS0_Pw\";",
        "let _: Out<'_, i32> = instance.text;",
        "pub struct Any1 ",
        "pub struct AnyU32_1 ",
    ] {
        assert!(code.contains(line), "{line}\n{code}");
    }
    assert_eq!(code.matches("impl Kernel").count(), 4, "{code}");
    p.build("").ok().lacks("the bindings");
}

const TEMPLATES: &str = r#"
template <class T> struct Sum { typedef float type; };
template <> struct Sum<double> { typedef double type; };
template <class T, int N> struct Params { const T *bias; T row[N]; int n; };
template <class T> struct Link { Link *next; T value; };
struct Relu {}; struct Gelu {}; enum class Op { Add, Max };
template <class T, int N, bool Causal> __global__ void attn(Params<T, N> params, T **out, float scale) {}
template <class T> __global__ void reduce(const T *from, typename Sum<T>::type *to, Link<T> link) {}
template <class F, Op op, int Shift> __global__ void apply(float *x) {}
#define ATTN(T, N, C) template __global__ void attn<T, N, C>(Params<T, N>, T **, float);
#define REDUCE(T) template __global__ void reduce<T>(const T *, Sum<T>::type *, Link<T>);
"#;

const INSTANCES: &str = "ATTN(float, 4, true) ATTN(float, 8, false) ATTN(double, 4, true)
    REDUCE(float) REDUCE(short) REDUCE(double)
    template __global__ void apply<Relu, Op::Add, -1>(float *);
    template __global__ void apply<Gelu, Op::Max, 1>(float *);";

const GENERIC_PROGRAM: &str = r#"#![deny(warnings)]
mod kernels;

use gpu_bundle::{In, Kernel, Out, Plain};
use kernels::ops::*;

fn attend<T: Copy + 'static, const N: usize>(value: T) -> (&'static str, usize)
where
    for<'a> Attn<'a, T, N, true>: Kernel,
{
    let params = Params { bias: In::NULL, row: [value; N], n: 1 };
    let mut kernel = Attn::<T, N, true> { params, out: Out::NULL, scale: 1.0 };
    (Attn::<T, N, true>::MODULE, kernel.params().len())
}

fn main() {
    assert_eq!([attend::<f32, 4>(1.0), attend::<f64, 4>(1.0)], [("ops", 3); 2]);
    assert_eq!(attend::<i32, 2>(1), ("ops_int", 3));
    let params = ParamsF32_8 { n: 1, ..ParamsF32_8::zeroed() };
    let _: Attn<f32, 8, false> = AttnF32_8False { params, out: Out::NULL, scale: 1.0 };
    let _: kernels::ops_int::Attn<i32, 2, true>;
    let _: Reduce<i16, f32, LinkI16> = ReduceI16 { from: In::NULL, to: Out::NULL, link: Plain::zeroed() };
    let _: Apply<Relu, OpAdd, Minus1> = ApplyReluOpAddMinus1 { x: Out::<f32>::NULL };
    assert_ne!(Apply::<Relu, OpAdd, Minus1>::NAME, ApplyGeluOpMax1::NAME);
}
"#;

#[test]
fn one_rust_function_serves_the_instances_of_a_template_under_their_old_names_too() {
    let p = module("gfx90a compute_80", &format!("{TEMPLATES}{INSTANCES}"))
        .file(
            "kernels/ops_int.cu",
            &format!("{TEMPLATES}ATTN(int, 2, true)"),
        )
        .file("src/main.rs", GENERIC_PROGRAM);
    p.gpu("bindings").ok();
    p.gpu("bindings --check --backend cuda").ok();
    p.build("").ok().lacks("the bindings");
    assert_is_clean(&p);
    rustc(&p, "-o main").ok();
    p.exec(p.root.join("main"), &[]).ok();
    refused_by_rustc(
        &p,
        "use gpu_bundle::{Kernel, Out}; use kernels::ops::*; fn launch<K: Kernel>() {}",
        &[
            ("", "launch::<Attn<f32, 8, false>>();"),
            ("E0277", "launch::<Attn<f32, 8, true>>();"),
            ("E0277", "launch::<Apply<Relu, OpMax, Minus1>>();"),
            (
                "E0308",
                "|k: Attn<f64, 4, true>| -> Out<Out<f32>> { k.out };",
            ),
            (
                "E0308",
                "|k: Attn<f32, 4, true>| -> [f32; 8] { k.params.row };",
            ),
        ],
    );

    let changed = TEMPLATES.replace("int n;", "float n;");
    p.write("kernels/ops_int.cu", changed + "ATTN(int, 2, true)");
    refused(
        p.build("--backend cuda"),
        "`params.n` is `i32` in the bindings",
    );
}

#[test]
fn a_template_with_no_instance_gets_a_warning() {
    let p = project("archs = 'sm_80'\nbindings = 'src/k.rs'").file(
        "kernels/k.cu",
        "template <class T> __global__ void k(T *) {}",
    );
    let hint = "only if the source instantiates it";
    p.gpu("bindings").says(hint);
    p.build("").says(hint);
}
