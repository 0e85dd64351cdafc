//! The main job: sources and a list in, checked images out.

use crate::support::{kernel, project, simple, tools};

#[test]
fn every_target_is_built_with_no_gpu_and_no_probe() {
    let p = simple(
        r#"archs = ["sm_90a", "gfx90a:xnack+", "compute_80", "gfx11-generic", "sm_80", "sm_100f"]"#,
    );
    for probe in ["nvidia-smi", "rocminfo", "rocm_agent_enumerator"] {
        p.script(&format!("bin/{probe}"), "touch \"$HOME/probed\"; exit 1");
    }
    let jobs = [
        "gfx90a:xnack+",
        "gfx11-generic",
        "sm_80, compute_80",
        "sm_90a",
        "sm_100f",
    ]
    .map(|job| format!("kernels/k.cu [{job}]"));
    p.build("")
        .compiles(&jobs.each_ref().map(String::as_str))
        .says("from [package.metadata.gpu]");
    assert_eq!(
        p.images(),
        [
            "k gfx90a:xnack+",
            "k gfx11-generic",
            "k sm_80",
            "k sm_90a",
            "k sm_100f",
            "k compute_80"
        ]
    );
    assert!(!p.home.join("user/probed").exists());

    let readelf = |image: &str| {
        p.exec(
            tools::llvm("llvm-readelf"),
            &["-h", "--notes", &p.result(image)],
        )
        .ok()
    };
    readelf("gfx90a_xnack+/k.hsaco")
        .says("amdhsa--gfx90a:xnack+")
        .says("ABI Version: 3");
    readelf("gfx11-generic/k.hsaco")
        .says("amdhsa--gfx11-generic")
        .says("ABI Version: 4");
    for target in ["sm_80", "sm_90a"] {
        p.exec(
            tools::cuda("cuobjdump"),
            &["-sass", &p.result(&format!("{target}/k.cubin"))],
        )
        .says(&format!("code for {target}\n"))
        .says("Function : k");
    }
    assert!(
        p.read(&p.result("compute_80/k.ptx"))
            .contains(".target sm_80\n")
    );
}

#[test]
fn images_equal_those_of_the_plain_commands() {
    let p = project(r#"archs = ["gfx90a", "sm_86"]"#)
        .file(
            "kernels/k.cu",
            "extern \"C\" __global__ void k(float *x) { *x = sinf(*x); }",
        )
        .with_all_headers();
    p.build("").ok();
    let hip = "--genco --no-gpu-bundle-output -fuse-cuid=none -mcode-object-version=5 --offload-arch=gfx90a kernels/k.cu -o k.hsaco";
    p.exec(tools::hipcc(), &hip.split(' ').collect::<Vec<_>>())
        .ok();
    p.exec(
        tools::cuda("nvcc"),
        &["-cubin", "-arch=sm_86", "kernels/k.cu", "-o", "k.cubin"],
    )
    .ok();
    assert!(p.bytes("k.hsaco") == p.bytes(&p.result("gfx90a/k.hsaco")));
    assert!(p.bytes("k.cubin") == p.bytes(&p.result("sm_86/k.cubin")));
}

#[test]
fn a_generic_target_gets_version_6_whatever_the_flags_say() {
    let p = simple("archs = ['gfx12-generic', 'gfx1201']\nflags = ['-mcode-object-version=5']");
    p.build("").ok();
    p.gpu("inspect")
        .says("gfx1201 HSA v5")
        .says("gfx12-generic HSA v6");
    p.gpu("coverage --gpu gfx1200")
        .says("compatible gfx12-generic ROCm 6.4");
}

#[test]
fn wave_size_belongs_to_the_image() {
    let p = simple(
        "archs = ['gfx90a', 'gfx1100', 'gfx1030']\nrule = [{ targets = 'gfx1030', flags = ['-mwavefrontsize64'] }]",
    );
    p.build("").ok();
    assert_eq!(
        p.bundle()
            .images()
            .unwrap()
            .map(|image| image.wave_size())
            .collect::<Vec<_>>(),
        [64, 64, 32]
    );
}

#[test]
fn modules_are_named_by_path_and_a_hip_file_pairs_with_its_twin() {
    let p =
        project("archs = ['gfx90a', 'sm_80']\nsources = ['kernels/**/*.{cu,hip}', '!kernels/old/*', 'more/one.cu']")
            .file("kernels/attn/fwd.cu", "extern \"C\" __global__ void for_cuda() {}")
            .file("kernels/attn/fwd.hip", "extern \"C\" __global__ void for_hip() {}")
            .file("kernels/amd.hip", &kernel("1"))
            .file("kernels/old/broken.cu", "#error")
            .file("kernels/.#lock.cu", "#error")
            .file("more/one.cu", &kernel("1"));
    p.build("").ok();
    assert_eq!(
        p.images(),
        [
            "amd gfx90a",
            "attn/fwd gfx90a",
            "attn/fwd sm_80",
            "one gfx90a",
            "one sm_80"
        ]
    );
    assert_eq!(
        [
            p.entry_points("attn/fwd", "gfx90a"),
            p.entry_points("attn/fwd", "sm_80")
        ],
        [["for_hip"], ["for_cuda"]]
    );
}

#[test]
fn settings_add_up_in_order() {
    let p = project(
        r#"archs = ["gfx90a", "sm_80"]
        include = ["include", "${OTHER}"]
        defines = { MY_A = 1, MY_B = 1, ON = true, OFF = 1 }
        flags = ["-DFROM_FLAGS=5"]
        hip = { defines = { MY_B = 2 }, force-include = ["hip/hip_runtime.h", "forced.h"] }
        cuda = { defines = { MY_B = 2 }, force-include = ["forced.h"], flags = ["-std=c++20"] }
        rule = [{ defines = { MY_A = 3, OFF = false } }]"#,
    )
    .file("include/forced.h", "#define FORCED 1")
    .file("../other/other.h", "#define OTHER 1")
    .file(
        "kernels/k.cu",
        "#include <other.h>\n#ifdef OFF\n#error\n#endif\nstatic_assert(MY_A == 3 && MY_B == 2 && ON && FORCED && OTHER && FROM_FLAGS == 5);\n\
         extern \"C\" __global__ void k(int *out) { *out = threadIdx.x; }",
    ).with_all_headers();
    p.build("")
        .fails(2, "the variable `OTHER` is not set")
        .says("Cargo.toml:7");
    p.with("OTHER", p.home.join("other"))
        .build("")
        .ok()
        .lacks("warning");
}

#[test]
fn a_message_that_targets_share_is_shown_once_and_again_from_the_cache() {
    let p = project("archs = ['gfx90a', 'gfx1100', 'sm_80', 'sm_90']").file(
        "kernels/k.cu",
        &format!("#warning careful\n{}", kernel("1")),
    );
    for _ in 0..2 {
        let run = p
            .build("")
            .ok()
            .says_once("kernels/k.cu [gfx90a, gfx1100]\n")
            .says_once("kernels/k.cu [sm_80, sm_90]\n");
        assert_eq!(run.count("warning: "), 2);
    }
}

#[test]
fn json_names_each_image_and_says_whether_it_is_fresh() {
    let p = simple("archs = ['gfx90a']");
    for fresh in [false, true] {
        let run = p.build("--message-format json").ok();
        let image = serde_json::json!({
            "reason": "gpu-image", "package": p.name, "module": "k", "target": "gfx90a", "path": p.result("gfx90a/k.hsaco"), "fresh": fresh,
        });
        assert_eq!(run.json("gpu-image"), [image]);
        assert_eq!(run.json("gpu-bundle")[0]["path"], p.bundle_path());
    }
}

#[test]
fn results_of_a_target_that_is_gone_are_removed_and_tampered_ones_restored() {
    let p = simple("archs = ['gfx90a', 'gfx942']");
    p.build("").ok();
    p.build("--arch gfx90a").compiles(&[]);
    assert!(!std::path::Path::new(&p.result("gfx942")).exists());
    // By now the image's hash is remembered, and the junk has the image's size.
    let image = p.result("gfx90a/k.hsaco");
    let whole = p.bytes(&image);
    p.write(&image, vec![0; whole.len()]);
    p.build("--arch gfx90a").compiles(&[]);
    assert!(p.bytes(&image) == whole);
}

#[test]
fn a_backend_follows_its_feature_and_the_backend_option() {
    let p = simple(
        "archs = ['gfx90a', 'sm_80']\nhip.feature = 'amd'\n[features]\namd = []\nall = ['amd']",
    );
    p.gpu("targets").prints("sm_80\n");
    p.gpu("targets -F all").prints("gfx90a\nsm_80\n");
    p.gpu("--all-features --backend hip targets")
        .prints("gfx90a\n");
    p.with("GPU_BUILD_BACKEND", "cuda")
        .gpu("targets --all-features")
        .prints("sm_80\n");
    p.gpu("targets -F and").fails(2, "did you mean `amd`");
}
