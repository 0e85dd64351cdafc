//! Libraries: host code that launches kernels, linked into the crate.

use std::collections::BTreeSet;

use crate::support::launcher::{launching_with_cpp, library, values};
use crate::support::{Project, compilers, contains, project, tools};

#[test]
fn cuda_links_its_static_runtime_and_the_binary_starts_anywhere() {
    let p = launching_with_cpp("sm_80 sm_90a compute_80", "").with_all_headers();
    // A host compiler that makes no position-independent code unless it is asked to.
    let p = p.with(
        "NVCC_CCBIN",
        p.script("other/g++", "exec /usr/bin/g++ -fno-pie \"$@\""),
    );
    let run = p.gpu("run").ok().says("Archived");
    assert!(["35\n", "100\n"].contains(&run.stdout.as_str()), "{run:?}");
    assert_eq!(
        p.needed(&p.binary()),
        ["libc.so.6", "libgcc_s.so.1", "libstdc++.so.6"]
    );
    p.exec(
        tools::cuda("cuobjdump"),
        &["-lelf", "-lptx", p.binary().to_str().unwrap()],
    )
    .says("sm_80.cubin")
    .says("sm_90a.cubin")
    .says("sm_80.ptx");
    assert_eq!(
        p.gpu("--message-format json").json("gpu-library")[0]["path"],
        p.result("liblaunchers.a")
    );
}

#[test]
fn a_shared_runtime_is_found_under_a_wheels_versioned_name() {
    let p = launching_with_cpp("sm_80", "runtime = 'shared'\nlink = ['nvJitLink']");
    p.cargo("build").ok();
    assert_eq!(
        p.needed(&p.binary()),
        [
            "libc.so.6",
            "libcudart.so.13",
            "libgcc_s.so.1",
            "libstdc++.so.6"
        ]
    );
    p.with(
        "LD_LIBRARY_PATH",
        tools::installed("cuda13/nvidia/cu13/lib"),
    )
    .exec(p.binary(), &[])
    .ok();
    p.exec(p.binary(), &[]).exits(127);
    p.gpu("run").ok();
    p.manifest("archs = 'sm_80'\nlibrary.launchers = { sources = 'host/*.cu', link = 'cublas' }")
        .gpu("")
        .fails(2, "links cublas, which was not found");
}

#[test]
fn hip_links_its_runtime_alone_and_a_launch_returns_its_error() {
    let p = launching_with_cpp("gfx90a gfx1100", "").with_all_headers();
    p.gpu("").ok();
    let runtime = format!("libamdhip64.so.{}", tools::hip_major_version());
    assert_eq!(
        p.needed(&p.binary()),
        [&runtime, "libc.so.6", "libgcc_s.so.1", "libstdc++.so.6"]
    );
    // Debian's runtime needs its own C library, and the advice on that can be followed.
    let refusal = p.gpu("run").exits(127).says("needs their own C library");
    let advice = refusal
        .stderr
        .lines()
        .find_map(|it| it.split_once(", add "));
    p.gpu(&format!("run {}", advice.unwrap().1)).prints("100\n");
    p.gpu(&format!("inspect {}", p.binary().display()))
        .says("gfx90a")
        .says("gfx1100")
        .says(&format!("links {runtime}"))
        .lacks("needless");
}

#[test]
fn host_and_device_edits_are_each_seen_and_a_new_hip_target_compiles_alone() {
    for (archs, [first, second]) in [
        ("gfx90a gfx1100", ["gfx90a", "gfx1100"]),
        ("sm_80 sm_90", ["sm_80", "sm_90"]),
    ] {
        let p = library(archs, "");
        let job = |part: &str| format!("host/l.cu [{part}]");
        p.build("")
            .compiles(&[&job(first), &job(second), &job("host")]);
        let mut archives = BTreeSet::from([p.bytes(&p.result("liblaunchers.a"))]);
        p.write("values.h", values(2, 1));
        p.build("").compiles(&[&job(first), &job(second)]);
        assert!(archives.insert(p.bytes(&p.result("liblaunchers.a"))));
        p.write("values.h", values(2, 2));
        p.build("").compiles(&[&job("host")]);
        assert!(archives.insert(p.bytes(&p.result("liblaunchers.a"))));
        p.build("").compiles(&[]).lacks("Building");
        if first == "gfx90a" {
            p.build("--arch gfx90a,gfx1100,gfx942")
                .compiles(&[&job("gfx942")]);
        }
    }
}

/// Each image's target, size and kernels with their figures.
fn described(p: &Project, file: &str) -> Vec<String> {
    let images = p
        .gpu(&format!("inspect {file} --message-format json"))
        .ok()
        .json("gpu-inspect");
    images
        .iter()
        .map(|image| format!("{} {}", image["target"], image["kernels"]))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn the_object_has_the_kernels_and_code_of_nvccs_own_with_cub() {
    let source = "#include <cub/util_namespace.cuh>\n\
                  CUB_NAMESPACE_BEGIN template <class T> __global__ void empty() {} CUB_NAMESPACE_END\n\
                  extern \"C\" void go() { cub::empty<void><<<1, 1>>>(); }\n\
                  __global__ void root(float *x) { *x = sqrtf(*x); }";
    let p = library("sm_80 sm_90", "")
        .file("host/l.cu", source)
        .with_all_headers();
    p.build("").ok();
    p.exec(
        tools::cuda("nvcc"),
        &[
            "-c",
            "-O3",
            "-gencode=arch=compute_80,code=sm_80",
            "-gencode=arch=compute_90,code=sm_90",
            "host/l.cu",
        ],
    )
    .ok();
    let sass = |file: &str| {
        let dump = p
            .exec(tools::cuda("cuobjdump"), &["-sass", file])
            .ok()
            .stdout;
        dump.lines()
            .filter(|line| line.contains("/*") || line.contains("Function"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert!(sass("l.o").iter().any(|line| line.contains("SM_800_900")));
    assert_eq!(sass(&p.result("liblaunchers.a")), sass("l.o"));
    let registered = |file: &str| {
        p.exec("strings", &[file])
            .stdout
            .lines()
            .filter(|line| line.starts_with("_ZN3cub"))
            .map(str::to_owned)
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(registered(&p.result("liblaunchers.a")), registered("l.o"));
}

#[test]
fn fanned_out_objects_hold_what_one_command_writes() {
    for (archs, section) in [
        ("gfx90a gfx1100", ".hip_fatbin"),
        ("sm_80 sm_90 compute_90", ".nv_fatbin"),
    ] {
        let p = library(archs, "");
        let contents = |p: &Project, member: &str| {
            p.exec("ar", &["x", &p.result("liblaunchers.a"), member])
                .ok();
            p.exec(
                "objcopy",
                &["-O", "binary", "-j", section, member, "section"],
            )
            .ok();
            (
                described(p, member),
                p.bytes("section")
                    .into_iter()
                    .rev()
                    .skip_while(|byte| *byte == 0)
                    .collect::<Vec<u8>>(),
            )
        };
        p.build("").ok();
        let fanned_out = contents(&p, "liblaunchers.o");
        p.with("GPU_BUILD_PLAIN", "1")
            .build("-v")
            .ok()
            .says("compiled by one command");
        let whole = contents(&p, "liblaunchers.o");
        assert_eq!(fanned_out.0, whole.0);
        assert!(fanned_out.1 == whole.1, "{archs}");
    }
}

#[test]
fn a_toolkit_whose_steps_are_not_understood_gets_one_command() {
    let p = library("sm_80 sm_90", "");
    let nvcc = format!(
        "case \"$*\" in *--keep-dir*) echo '#$ something new';; *) exec {:?} \"$@\";; esac",
        compilers::nvcc()
    );
    let p = p.with("NVCC", p.script("other/nvcc", &nvcc));
    p.build("-v")
        .compiles(&["host/l.cu [sm_80, sm_90, host]"])
        .says("are not understood");
    p.write("values.h", values(1, 2));
    p.build("").compiles(&["host/l.cu [sm_80, sm_90, host]"]);
}

#[test]
fn rules_stand_ins_and_dependencies_headers_work_beside_modules_and_other_libraries() {
    let function = |name: &str, value: &str| {
        format!(
            "__global__ void {name}_kernel() {{}}\nextern \"C\" int {name}() {{ return {value}; }}"
        )
    };
    let p = project(
        r#"archs = ["sm_75", "sm_80"]
        include = ["${DEP_HEADERS_INCLUDE}"]
        library.first = { sources = "host/*.cu", host-flags = ["-Wp,-DHOSTS=100"] }
        library.second = { sources = "other/*.cu", feature = "second" }
        rule = [
            { sources = "host/new.cu", only = ">=sm_80" },
            { sources = "host/new.cu", targets = ">sm_75", defines.BY_RULE = 10 },
            { sources = "host/fp8.cu", only = ">=sm_89", cfg = "has_fp8", fallback = "host/no_fp8.cu" },
        ]
        [features]
        default = ["second"]
        second = []
        [dependencies.headers]
        path = "../headers""#,
    )
    .file("../headers/Cargo.toml", "[package]\nname = 'headers'\nedition = '2024'\nlinks = 'headers'")
    .file("../headers/build.rs", r#"fn main() { println!("cargo::metadata=include={}", env!("CARGO_MANIFEST_DIR")); }"#)
    .file("../headers/src/lib.rs", "")
    .file("../headers/dep.h", "#define DEP 1")
    .file("host/new.cu", &format!("#include <dep.h>\n{}", function("newer", "DEP + BY_RULE + HOSTS")))
    .file("host/fp8.cu", &function("fp8", "8"))
    .file("host/no_fp8.cu", &function("fp8", "0"))
    .file("other/o.cu", &function("other", "2"))
    .file("kernels/k.cu", &crate::support::kernel("1"))
    .with_program(
        r#"unsafe extern "C" { safe fn newer() -> i32; safe fn fp8() -> i32; safe fn other() -> i32; }
        println!("{} {} {} {} {}", newer(), fp8(), other(), cfg!(has_fp8), gpu::BUNDLE.images().unwrap().len());"#,
    );
    p.gpu("run")
        .prints("111 0 2 false 2\n")
        .lacks("host/new.cu [sm_75]");
    p.gpu(&format!("coverage {} --gpu sm_75", p.binary().display()))
        .fails(1, "no machine code for sm_75");
    p.gpu("run --arch sm_80,sm_89").prints("111 8 2 true 2\n");
}

#[test]
fn a_library_has_one_backend() {
    let p = library("gfx90a sm_80", "");
    p.gpu("--dry-run")
        .fails(2, "both HIP and CUDA")
        .says("`feature`")
        .says("`--backend`")
        .says("`backend` key");
    p.gpu("--dry-run --backend hip")
        .ok()
        .says("launchers: host/l.cu build");
    library("gfx90a sm_80", "backend = 'cuda'")
        .gpu("--dry-run")
        .ok()
        .says("launchers: host/l.cu - [1] build");
}

#[test]
fn vendor_compression_is_off_unless_a_flag_asks_for_it() {
    for (flags, compressed) in [
        ("", false),
        (
            "flags = ['--compress-mode=size', '-Xfatbin=-compress-all']",
            true,
        ),
    ] {
        let p = library("sm_80", flags);
        p.build("").ok();
        assert_eq!(
            p.exec(
                tools::cuda("cuobjdump"),
                &["-elf", &p.result("liblaunchers.a")]
            )
            .count("compressed")
                > 0,
            compressed
        );
    }
    for (flags, compressed) in [("", false), ("flags = ['--offload-compress']", true)] {
        let p = library("gfx90a", flags);
        p.build("").ok();
        assert_eq!(
            contains(&p.bytes(&p.result("liblaunchers.a")), "CCOB"),
            compressed
        );
    }
}

#[test]
fn with_no_driver_the_toolkits_stub_is_linked_and_no_path_leads_to_it() {
    let p = library("sm_80", "link = 'cuda'")
        .with_program(r#"unsafe extern "C" { safe fn stub(); } stub();"#);
    let stubs = p
        .at("toolkit/lib/stubs")
        .file("stub.c", "void stub(void) {}");
    stubs
        .run(
            "gcc",
            "-shared stub.c -Wl,-soname,libcuda.so.1 -o libcuda.so",
        )
        .ok();
    p.with("LIBRARY_PATH", p.home.join("toolkit/lib"))
        .cargo("build")
        .ok();
    p.run("readelf", &format!("-d {}", p.binary().display()))
        .says("libcuda.so.1")
        .lacks("stubs");
}
