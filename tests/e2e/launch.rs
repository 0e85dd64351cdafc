//! `gpu_bundle::launch`, on pretend GPUs of both vendors that are built from the real headers.

use std::path::Path;

use crate::support::{Project, REPOSITORY, Run, project, tools};

const KERNELS: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
enum class Mode : unsigned char { Fast = 1, Slow = 200 };
struct Tile { short rows; bool on; Mode mode; float scale; };
extern "C" __global__ void __launch_bounds__(64) mixed(char c, double d, Tile tile, const int *from, size_t n, float4 v) {}
extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {}
__global__ void vectors(float2 v) {}
#ifdef __CUDA_ARCH__
extern "C" __global__ void only_nvidia() {}
#endif
"#;

/// Each case runs on the first GPU of each vendor, AMD's first.
const PROGRAM: &str = r#"
mod kernels;
mod gpu { gpu_bundle::include_bundle!(); }
use gpu_bundle::launch::{Context, Error, Grid};
use gpu_bundle::{In, Plain};
use kernels::k::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

unsafe extern "C" { fn _exit(status: i32) -> !; }

struct Counter(AtomicU32);
impl Plain for Counter {
    fn from_bytes(bytes: &[u8]) -> Self { Self(u32::from_bytes(bytes).into()) }
    fn to_bytes(&self, bytes: &mut [u8]) { self.0.load(Relaxed).to_bytes(bytes) }
}

fn main() {
    for device in gpu_bundle::driver::devices().iter().filter(|device| device.index == 0) {
        match run(&std::env::args().nth(1).unwrap(), Context::new(device).unwrap()) {
            Ok(text) => println!("{text}"),
            Err(error) => println!("{error}"),
        }
    }
}

fn mixed() -> Mixed<'static> {
    let tile = Tile { rows: -2, on: true, mode: Mode::Slow, scale: 1.0 };
    let from = unsafe { In::at(0x1000) }.skip(2);
    Mixed { c: 7, d: 2.0, tile, from, n: 9, v: Float4 { w: 1.0, ..Float4::zeroed() } }
}

fn run(case: &str, gpu: Context) -> Result<String, Error> {
    let module = gpu.load(&gpu::BUNDLE, "k")?;
    let one = Grid::linear(1, 1);
    unsafe {
        match case {
            "bytes" => {
                let grid = Grid::new([2, 3, 4], [8, 4, 2]).with_shared_bytes(60000);
                module.launch_on(&gpu.stream()?, grid, mixed())?;
                module.launch(one, Vectors { v: Float2 { x: 1.0, y: 2.0 } })?;
            }
            "drop" => {
                let x = gpu.upload(&[1.0; 3])?;
                let mut y = gpu.zeros(3)?;
                module.launch(Grid::linear(3, 2), Saxpy { count: 3, a: 2.0, x: x.read(), y: y.write() })?;
                drop((gpu, x));
                let elsewhere = std::thread::spawn(move || y.download());
                return Ok(format!("{:?}", elsewhere.join().unwrap()?));
            }
            "copies" => {
                let many: Vec<u64> = (0..2_200_000).collect();
                assert!(gpu.upload(&many)?.download()? == many);
                assert!(gpu.zeros::<f32>(0)?.download()?.is_empty());
                module.launch(Grid::linear(0, 32), mixed())?;
                let mut tiles = gpu.zeros::<Tile>(2)?;
                tiles.upload(&[mixed().tile; 2])?;
                assert_eq!(tiles.download()?, [mixed().tile; 2]);
                tiles.upload(&[])?;
            }
            "stream" => {
                let other = gpu_bundle::driver::try_devices()?.remove(1);
                module.launch_on(&Context::new(&other)?.stream()?, one, mixed())?;
            }
            "values" => {
                let buffer = gpu.upload(&[Counter(7.into())])?;
                assert_eq!(buffer.download()?[0].0.load(Relaxed), 7);
                let pointers = gpu.upload(&[buffer.read()])?;
                assert_eq!(pointers.download()?, [buffer.read()]);
            }
            "leak" => {
                let file = std::fs::read(concat!(env!("GPU_BUNDLE_DIR"), "/bundle.gpub")).unwrap();
                let bundle = gpu_bundle::Bundle::from_bytes(file)?;
                let module = gpu.load(&bundle, "k")?;
                let image = module.image().bytes()?;
                let (start, before) = (image.as_ptr(), image.to_vec());
                std::mem::forget(module);
                drop(bundle);
                println!("{}", std::slice::from_raw_parts(start, before.len()) == before);
                // A pretend GPU reports a leak when the process exits in the usual way.
                _exit(0);
            }
            "bound" => module.launch(Grid::new([1; 3], [13, 5, 1]), mixed())?,
            "missing" => module.launch(one, OnlyNvidia {})?,
            "other" => {
                module.launch(one, mixed())?;
                module.launch(one, kernels::other::Mixed {})?;
            }
            _ => drop(gpu.zeros::<u64>(usize::MAX / 2)?),
        }
    }
    Ok("done".to_owned())
}
"#;

fn program() -> Project {
    let p = project("archs = 'gfx90a sm_80'\nbindings = 'src/kernels.rs'")
        .file("kernels/k.cu", KERNELS)
        .file(
            "kernels/other.cu",
            "extern \"C\" __global__ void mixed() {}\n",
        )
        .with_program("")
        .file("src/main.rs", PROGRAM);
    p.gpu("bindings").ok();
    p.cargo("build").ok();
    p.with_amd_gpus(&tools::installed("rocm/usr/include"), ["gfx90a", "gfx90a"])
        .with_nvidia_gpu()
}

fn run(p: &Project, case: &str) -> Run {
    p.run(p.binary(), case).ok()
}

#[test]
fn each_driver_gets_the_bytes_that_its_image_describes_and_loses_no_buffer_under_a_launch() {
    let p = program();
    assert!(
        p.needed(&p.binary())
            .iter()
            .all(|name| !name.contains("cuda") && !name.contains("hip"))
    );
    let launches = run(&p.with("STAND_IN_LOG", "1"), "bytes").prints("done\ndone\n");
    let mixed = "mixed<<<2x3x4, 8x4x2, 60000, stream>>> 0:07 8:0000000000000040 16:feff01c80000803f \
                 24:0810000000000000 32:0900000000000000 48:0000000000000000000000000000803f\n";
    assert_eq!(launches.count(mixed), 2, "{}", launches.stderr);
    assert_eq!(
        launches.count("<<<1x1x1, 1x1x1, 0, 0>>> 0:0000803f00000040\n"),
        2
    );

    run(&p, "drop").prints(&"[2.0, 2.0, 2.0]\n".repeat(2));
    run(&p, "copies").prints(&"a buffer of 2 values cannot take 0\n".repeat(2));
    run(&p, "values").prints("done\ndone\n");
    // With this variable, glibc overwrites memory as it is freed.
    run(&p.with("MALLOC_PERTURB_", "1"), "leak").prints("true\n");
}

#[test]
fn a_refusal_names_its_cause() {
    let p = program();
    run(&p, "bound")
        .prints(&"a block of \"mixed\" may have 1 to 64 threads, and not 65\n".repeat(2));
    run(&p, "missing").prints(
        "`k` has no kernel \"only_nvidia\" for gfx90a, the image that this GPU gets\ndone\n",
    );
    run(&p, "other")
        .prints(&"the kernel \"mixed\" is in the module `other`, and not in `k`\n".repeat(2));
    run(&p, "stream").prints(
        "the stream is of hip device 1, and the module of hip device 0\n\
         the stream is of hip device 1, and the module of cuda device 0\n",
    );
    run(&p, "memory").prints(
        "hipMalloc failed with hipErrorOutOfMemory\ncuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY\n",
    );
    run(&p.with("STAND_IN_VERSION", "12040"), "bytes")
        .says("cuModuleLoadData failed with CUDA_ERROR_INVALID_IMAGE; this machine's driver is for CUDA 12.4, so install one for CUDA 13.0 (driver 580) or later");
    run(&p.with("STAND_IN_VERSION", "50120531"), "bytes")
        .says("is for ROCm 5.1, so install one for ROCm 5.2 or later")
        .says("CUDA_ERROR_INVALID_IMAGE\n");
}

#[test]
fn mistakes_in_a_launch_do_not_compile() {
    let p = project("archs = 'sm_80'\nbindings = 'src/kernels.rs'")
        .file("kernels/k.cu", KERNELS)
        .with_program("");
    p.gpu("bindings").ok();
    let check = |statements: &str| {
        let code = format!(
            "#![allow(unused)]\nmod kernels;\nuse kernels::k::*;\nuse gpu_bundle::{{*, launch::*}};\nfn main() {{}}\n\
             fn f(module: &Module, grid: Grid, x: Buffer<f32>, mut y: Buffer<f32>, wide: Buffer<f64>) {{ {statements} }}\n"
        );
        p.clone().file("src/main.rs", &code).cargo("build")
    };
    let right = "let k = Saxpy { count: 1, a: 2.0, x: x.read(), y: y.write() }; unsafe { module.launch(grid, k) };";
    check(right).ok();
    for (old, new, error) in [
        ("Saxpy", "Saxpi", "E0422"),
        ("a: 2.0,", "", "E0063"),
        ("2.0", "2.0_f64", "E0308"),
        ("x.read()", "wide.read()", "E0308"),
        ("y.write()", "y.read()", "E0308"),
        ("x.read()", "y.read()", "E0502"),
        ("unsafe", "drop(x); unsafe", "E0505"),
        ("unsafe", "", "E0133"),
    ] {
        check(&right.replace(old, new)).exits(101).says(error);
    }
    let unsized_or_unsendable = "use gpu_bundle::{*, launch::*};
        struct Unknown(()); struct Shared(std::cell::Cell<u8>);
        impl Plain for Shared { fn from_bytes(bytes: &[u8]) -> Self { Self(bytes[0].into()) } }
        fn main() {
            let _ = Out::<Unknown>::NULL.skip(10);
            let _ = Context::new(&driver::devices()[0]).unwrap().upload(&[Shared::zeroed()]);
        }";
    p.write("src/main.rs", unsized_or_unsendable);
    p.cargo("build")
        .says("E0080")
        .says("`skip` needs a type with a known size")
        .says("implement `Plain::to_bytes`");
    let bindings = p.read("src/kernels.rs");
    p.write(
        "src/kernels.rs",
        bindings.replace(
            "pub rows: i16,\n        pub on: bool,",
            "pub on: bool,\n        pub rows: i16,",
        ),
    );
    check(right).says("E0080").says("size_of::<Tile>() == 8");
}

/// For each line of the table of calls, an assertion that the header's function has that shape.
fn assertions(vendor_prefix: &str) -> String {
    let shape = |ty: &str| match ty {
        "c_int" | "c_uint" => "int".to_owned(),
        "u8" => "char".to_owned(),
        "usize" => "long".to_owned(),
        "Handle" | "Address" => "Word".to_owned(),
        "*mut c_void" | "*const c_void" | "*const c_char" => "Word".to_owned(),
        "*mut c_int" => "To<int>".to_owned(),
        "*mut Handle" | "*mut Address" | "*mut *mut c_void" | "*mut *const c_char" => {
            "To<Word>".to_owned()
        }
        other => panic!("{other}"),
    };
    let table =
        std::fs::read_to_string(format!("{REPOSITORY}/bundle/src/launch/calls.rs")).unwrap();
    let mut code = String::new();
    for line in table.split_once("calls! { Common:").unwrap().1.lines() {
        let Some((_, line)) = line.split_once(" = ") else {
            continue;
        };
        let [symbols, parameters, result] = line.split(['(', ')']).collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let types = parameters
            .split(", ")
            .filter_map(|each| each.split_once(": "));
        let types: Vec<String> = types.map(|(_, ty)| shape(ty)).collect();
        let result = shape(result.trim_start_matches(" -> ").trim_end_matches(';'));
        for symbol in symbols
            .split([' ', '|'])
            .filter(|word| word.starts_with(vendor_prefix))
        {
            // The header's macros lead from a plain name to the symbol of its newest version.
            let plain = symbol.trim_end_matches("_v2");
            code += &format!(
                "static_assert(std::is_same_v<decltype(shape({plain})), {result}(*)({})>);\n\
                 static_assert(std::string_view(SYMBOL({plain})) == \"{symbol}\");\n",
                types.join(", ")
            );
        }
    }
    code
}

const SHAPES: &str = r#"
#include <string_view>
#include <type_traits>
#define TEXT(name) #name
#define SYMBOL(name) TEXT(name)
struct Word {};
template <class T> struct To {};
template <class T> auto of() {
    using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_same_v<T, size_t>) return long();
    else if constexpr (sizeof(T) == 1) return char();
    else if constexpr (sizeof(T) == 4) return int();
    else if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Pointee> && !std::is_same_v<Pointee, char>) return To<decltype(of<Pointee>())>();
    else return Word();
}
template <class R, class... A> auto shape(R (*)(A...)) -> decltype(of<R>()) (*)(decltype(of<A>())...);
"#;

#[test]
fn each_driver_call_has_the_symbol_and_the_shape_in_the_vendors_header() {
    let p = Project::new("work");
    let check = |prefix: &str, header: &str, include: &Path| {
        let assertions = assertions(prefix);
        assert!(assertions.lines().count() >= 2 * 17);
        p.write(
            "calls.cpp",
            format!("#include <{header}>\n{SHAPES}{assertions}"),
        );
        let flags =
            "-std=c++17 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__";
        p.run(
            "g++",
            &format!("{flags} -I {} calls.cpp", include.display()),
        )
        .ok();
    };
    check(
        "cu",
        "cuda.h",
        &tools::installed("cuda13/nvidia/cu13/include"),
    );
    let headers = p.at("headers").root;
    std::os::unix::fs::symlink(
        tools::installed("rocm/usr/include/hip"),
        headers.join("hip"),
    )
    .unwrap();
    check("hip", "hip/hip_runtime_api.h", &headers);
}
