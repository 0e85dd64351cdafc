//! `gpu_bundle::launch`, on pretend GPUs of both vendors that are built from the real headers. The
//! program and its kernels are in `tests/data/launch`.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::{Project, REPOSITORY, Run, files_in, project, tools};

/// One crate serves every part of this test, since building it is what takes time.
#[test]
fn a_program_gets_right_results_and_clear_errors_on_both_vendors() {
    let mut p = project("archs = 'gfx90a sm_80 sm_90'\nbindings = 'src/kernels.rs'")
        .with_all_headers()
        .with_program("");
    for (name, text) in files_in(&Path::new(REPOSITORY).join("tests/data/launch")) {
        let folder = if name.ends_with(".cu") {
            "kernels"
        } else {
            "src"
        };
        p.write(&format!("{folder}/{name}"), text);
    }
    p.gpu("bindings").ok();
    p.cargo("build").ok();
    let is_gpu_library = |name: &String| name.contains("cuda") || name.contains("hip");
    assert!(!p.needed(&p.binary()).iter().any(is_gpu_library));

    run(&p, "names")
        .exits(1)
        .says("this machine has no GPU to run the kernels: ");
    p = p
        .with_amd_gpus(&tools::installed("rocm/usr/include"), ["gfx90a", "gfx90a"])
        .with_nvidia_gpu();
    devices_that_are_not_served_are_passed_over(&p);
    the_pretend_gpus_catch_a_use_after_free_and_a_race(&p);
    each_driver_gets_the_bytes_that_its_image_describes(&p);
    memory_is_never_freed_or_copied_while_it_is_in_use(&p);
    a_refusal_names_the_kernel_the_operation_and_the_limit(&p);
    mistakes_do_not_compile(&p);
}

fn run(p: &Project, cases: &str) -> Run {
    p.run(p.binary(), cases)
}

fn devices_that_are_not_served_are_passed_over(p: &Project) {
    let p = p.with("STAND_IN_ARCH", "gfx1036");
    run(&p, "names").prints("RTX\n");
    run(&p.with("STAND_IN_SM", "75"), "names").exits(1).says(
        "the bundle serves none of this machine's GPUs: it holds gfx90a, sm_80, sm_90, and the \
         machine has First (gfx1036), Second (gfx1036), RTX (sm_75); add a GPU's target, such as \
         \"sm_75\", to `archs`",
    );
}

fn the_pretend_gpus_catch_a_use_after_free_and_a_race(p: &Project) {
    // `hipFree` waits for the device, and `cuMemFree` need not.
    run(p, "use-after-free")
        .exits(9)
        .says_once("freeing has waited")
        .says("saxpy uses memory that has been freed");
    run(p, "race").exits(9).says("saxpy races with saxpy");
}

fn each_driver_gets_the_bytes_that_its_image_describes(p: &Project) {
    let p = p.with("STAND_IN_LOG", "1");
    let launches = run(&p, "bytes").ok().lacks("crash");
    let mixed = "mixed<<<2x3x4, 8x4x2, 60000, stream>>> 0:07 8:0000000000000040 16:feff01c80000803f \
                 24:0810000000000000 32:0900000000000000 48:0000000000000000000000000000803f\n";
    let vectors = "<<<1x1x1, 1x1x1, 0, 0>>> 0:0000803f00000040\n";
    let cooperative = "cooperative heavy<<<32x1x1, 256x1x1, 0, 0>>>";
    let counts = [mixed, vectors, cooperative].map(|line| launches.count(line));
    assert_eq!(counts, [4, 2, 2], "{}", launches.stderr);

    run(&p.with("STAND_IN_SM", "90"), "clusters")
        .ok()
        .says("\npairs<<<4x1x1,")
        .says("\ncluster 2x3x1 heavy<<<4x6x1,")
        .says("\ncluster 16x1x1 cooperative heavy<<<16x1x1,")
        .prints(
            "cannot launch \"pairs\": a grid of [3, 1, 1] blocks does not divide into clusters of [2, 1, 1]\n\
             cannot launch \"pairs\": it is compiled for clusters of [2, 1, 1] blocks, and not [4, 1, 1]\n\
             cannot launch \"heavy\": a grid of [4, 1, 1] blocks does not divide into clusters of [0, 1, 1]\n\
             cannot launch \"heavy\" in clusters of [32, 1, 1]: cuLaunchKernelEx failed with CUDA_ERROR_INVALID_CLUSTER_SIZE\n",
        );
}

fn memory_is_never_freed_or_copied_while_it_is_in_use(p: &Project) {
    run(p, "ordering values random").prints("");
    run(p, "hazards").prints("");
    run(&p.with("STAND_IN_SEED", "1"), "random").prints("");
    run(&p.with("STAND_IN_LOG", "1"), "no-waits independent")
        .ok()
        .lacks("waits for the device");
    // With this variable, glibc overwrites memory as it is freed.
    run(&p.with("MALLOC_PERTURB_", "1"), "leak").prints("true\n[5]\n");
}

fn a_refusal_names_the_kernel_the_operation_and_the_limit(p: &Project) {
    run(p, "refusals").prints(include_str!("../data/launch/refusals.txt"));
    let fault = |name: &str| {
        format!(
            "cannot download 8 bytes: a kernel has faulted with {name}, and the device is unusable \
             until this process ends; the last kernel launched was \"crash\"\n"
        )
    };
    run(p, "fault")
        .prints(&(fault("hipErrorIllegalAddress") + &fault("CUDA_ERROR_ILLEGAL_ADDRESS")));
    run(&p.with("STAND_IN_VERSION", "12040"), "names")
        .ok()
        .says("cuModuleLoadData failed with CUDA_ERROR_INVALID_IMAGE; this machine's driver is for CUDA 12.4, so install one for CUDA 13.0 (driver 580) or later");
    run(&p.with("STAND_IN_VERSION", "50120531"), "names")
        .ok()
        .says("cannot load k for gfx90a (")
        .says("is for ROCm 5.1, so install one for ROCm 5.2 or later")
        .says("CUDA_ERROR_INVALID_IMAGE\n");
}

fn failed_build(p: &Project) -> Run {
    p.cargo("build --message-format json").exits(101)
}

fn mistakes_do_not_compile(p: &Project) {
    let mistakes = p.read("src/mistakes.rs");
    let marked = (1..).zip(mistakes.lines());
    let expected: BTreeSet<(u64, String)> = marked
        .filter_map(|(number, line)| Some((number, line.split_once(" // ")?.1.to_owned())))
        .collect();
    p.write("src/main.rs", &mistakes);
    let build = failed_build(p);
    let is_error = |each: &serde_json::Value| each["message"]["level"] == "error";
    let found = build
        .json("compiler-message")
        .into_iter()
        .filter(is_error)
        .filter_map(|each| {
            let spans = each["message"]["spans"].as_array()?;
            let primary = spans.iter().find(|span| span["is_primary"] == true)?;
            let code = each["message"]["code"]["code"].as_str()?;
            Some((primary["line_start"].as_u64()?, code.to_owned()))
        });
    assert_eq!(BTreeSet::from_iter(found), expected);

    // These show only once the rest compiles.
    p.write(
        "src/main.rs",
        "use gpu_bundle::{*, launch::*};
        struct Unknown(()); struct Shared(std::cell::Cell<u8>);
        impl Plain for Shared { fn from_bytes(bytes: &[u8]) -> Self { Self(bytes[0].into()) } }
        fn main() {
            let _ = Out::<Unknown>::NULL.skip(10);
            let gpu = Context::new(&driver::devices()[0]).unwrap();
            let _ = (gpu.upload(&[Shared::zeroed()]), gpu.pinned::<[In<f32>; 2]>(1));
        }",
    );
    failed_build(p)
        .says("`skip` needs a type with a known size")
        .says("implement `Plain::to_bytes`")
        .says("pinned memory cannot hold device pointers");

    let (rows, on) = ("pub rows: i16,", "pub on: bool,");
    let swapped = p.read("src/kernels.rs").replace(
        &format!("{rows}\n        {on}"),
        &format!("{on}\n        {rows}"),
    );
    p.write("src/kernels.rs", swapped);
    p.write("src/main.rs", "mod kernels;\nfn main() {}\n");
    failed_build(p).says("size_of::<Tile>() == 8");
}

/// For each line of the tables of calls, an assertion that the header's function has that shape.
fn call_assertions(table: &str, vendor_prefix: &str) -> String {
    let shape = |ty: &str| match ty {
        "c_int" | "c_uint" => "int",
        "u8" => "char",
        "usize" => "long",
        "Handle" | "Address" | "*mut c_void" | "*const c_void" | "*const c_char" => "Word",
        "*const LaunchConfig" => "Word",
        "*mut c_int" => "To<int>",
        "*mut f32" => "To<float>",
        "*mut usize" => "To<long>",
        "*mut Handle" | "*mut Address" | "*mut *mut c_void" => "To<Word>",
        other => panic!("{other}"),
    };
    let mut code = String::new();
    for (_, line) in table.lines().filter_map(|line| line.split_once(" = ")) {
        let [symbols, parameters, _] = line.split(['(', ')']).collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let types = parameters
            .split(", ")
            .filter_map(|each| each.split_once(": "));
        let types: Vec<&str> = types.map(|(_, ty)| shape(ty)).collect();
        for symbol in symbols
            .split([' ', '|'])
            .filter(|word| word.starts_with(vendor_prefix))
        {
            // The header's macros lead from a plain name to the symbol of its newest version.
            let plain = symbol.trim_end_matches("_v2");
            let types = types.join(", ");
            code += &format!(
                "static_assert(std::is_same_v<decltype(shape({plain})), int(*)({types})>);\n"
            );
            // The second version of this one has the same shape, and drivers before 12.8 lack it.
            if symbol != "cuEventElapsedTime" {
                code +=
                    &format!("static_assert(std::string_view(SYMBOL({plain})) == \"{symbol}\");\n");
            }
        }
    }
    code
}

/// For each line of the table of constants, an assertion of the header's value.
fn constant_assertions(table: &str, column: usize) -> String {
    let mut code = String::new();
    for line in table.lines().filter(|line| line.ends_with(';')) {
        let [_, names, values] = line.split(" = ").collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let mut values = values.trim_matches(['[', ']', ';']).split(", ").cycle();
        if let Some((name, value)) = names.split(" | ").nth(column).zip(values.nth(column)) {
            code += &format!("static_assert({name} == {value});\n");
        }
    }
    code
}

const SHAPES: &str = r#"
#include <cstddef>
#include <string_view>
#include <type_traits>
#define TEXT(name) #name
#define SYMBOL(name) TEXT(name)
struct Word {};
template <class T> struct To {};
template <class T> auto of() {
    using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_same_v<T, size_t>) return long();
    else if constexpr (std::is_same_v<T, float>) return float();
    else if constexpr (sizeof(T) == 1) return char();
    else if constexpr (sizeof(T) == 4) return int();
    else if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Pointee> && !std::is_same_v<Pointee, char>) return To<decltype(of<Pointee>())>();
    else return Word();
}
template <class R, class... A> auto shape(R (*)(A...)) -> decltype(of<R>()) (*)(decltype(of<A>())...);
"#;

/// The layouts that `calls.rs` asserts of its own structs.
const CUDA_LAYOUTS: &str = "
static_assert(sizeof(CUlaunchConfig) == 56 && offsetof(CUlaunchConfig, sharedMemBytes) == 24);
static_assert(offsetof(CUlaunchConfig, hStream) == 32 && offsetof(CUlaunchConfig, numAttrs) == 48);
static_assert(sizeof(CUlaunchAttribute) == 72 && offsetof(CUlaunchAttribute, value) == 8);
";

#[test]
fn each_driver_call_and_constant_is_as_the_vendors_header_declares_it() {
    let p = Project::new("work");
    let source = include_str!("../../bundle/src/launch/calls.rs");
    let (_, tables) = source.split_once("calls! { Common:").unwrap();
    let (calls, constants) = tables.split_once("constants! {").unwrap();
    let check = |prefix: &str, column: usize, header: &str, include: &Path, more: &str| {
        let assertions = call_assertions(calls, prefix) + &constant_assertions(constants, column);
        assert!(assertions.lines().count() >= 95, "{assertions}");
        p.write(
            "calls.cpp",
            format!("#include <{header}>\n{SHAPES}{assertions}{more}"),
        );
        let flags =
            "-std=c++17 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__";
        p.run(
            "g++",
            &format!("{flags} -I {} calls.cpp", include.display()),
        )
        .ok();
    };
    let cuda = tools::installed("cuda13/nvidia/cu13/include");
    check("cu", 0, "cuda.h", &cuda, CUDA_LAYOUTS);
    let headers = p.at("headers").root;
    std::os::unix::fs::symlink(
        tools::installed("rocm/usr/include/hip"),
        headers.join("hip"),
    )
    .unwrap();
    check("hip", 1, "hip/hip_runtime_api.h", &headers, "");
}
