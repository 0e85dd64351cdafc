//! Detection at build time, and `driver::devices()` at run time.

use crate::support::{Project, TOOL, simple, tools};

/// KFD nodes, each a `gfx_target_version`.
fn with_topology(p: Project, versions: &[u32]) -> Project {
    for (node, version) in versions.iter().enumerate() {
        let properties = format!(
            "cpu_cores_count 0\ncapability2 1\ngfx_target_version {version}\ncapability 2889327232\n"
        );
        p.write(
            &format!(
                "../system/sys/class/kfd/kfd/topology/nodes/{}/properties",
                node * 5
            ),
            properties,
        );
    }
    p
}

#[test]
fn detection_beats_the_lists_baked_into_an_image() {
    let p = simple("archs = 'gfx908'\narchs-from = 'PYTORCH_ROCM_ARCH'")
        .env("PYTORCH_ROCM_ARCH", "gfx906;gfx950")
        .env("GPU_ARCHS", "gfx900,gfx1030");
    p.build("--detect")
        .fails(2, "no GPU was detected")
        .says("tried the KFD topology")
        .says("tried the HIP runtime")
        .says("tried nvidia-smi");
    p.gpu("targets --detect --detect-fallback gfx942")
        .prints("gfx942\n")
        .says("warning: no suitable GPU was detected");
    simple("detect-fallback = ['gfx90a']")
        .gpu("targets --detect")
        .prints("gfx90a\n")
        .says("from detect-fallback");

    let p = with_topology(p, &[0, 110000, 90010, 110000]).with_listing();
    p.gpu("targets --detect --separator ';'")
        .prints("gfx90a;gfx1100\n")
        .says("Detected gfx90a:sramecc+, from the KFD topology");
    p.gpu("run --detect")
        .compiles(&["kernels/k.cu [gfx90a]", "kernels/k.cu [gfx1100]"])
        .says("from --detect")
        .says_once("Detected gfx90a");
    p.with("GPU_ARCHS", "native")
        .cargo("run")
        .says("k gfx1100")
        .lacks("gfx1030");
    p.with("GPU_ARCHS", "detect")
        .gpu("dist --out out")
        .fails(2, "cannot be built from a detected list");
}

#[test]
fn an_override_is_shown_beside_the_physical_chip() {
    let p = with_topology(simple(""), &[0, 120001, 110501])
        .env("HSA_OVERRIDE_GFX_VERSION", "12.0.1")
        .env("HIP_VISIBLE_DEVICES", "1");
    p.gpu("targets --detect")
        .prints("gfx1201\n")
        .says("gfx1201, physically gfx1151")
        .says("warning: HSA_OVERRIDE_GFX_VERSION=12.0.1")
        .says("HIP_VISIBLE_DEVICES=1");
    p.with("HSA_OVERRIDE_GFX_VERSION_2", "9.0.10")
        .gpu("targets --detect")
        .prints("gfx90a\ngfx1201\n");
}

#[test]
fn the_enumerators_output_is_validated_and_a_broken_one_is_passed_over() {
    let p = simple("");
    p.script(
        "bin/rocm_agent_enumerator",
        "printf 'gfx000\\nInvalid override\\ngfx1101\\ngfx11-generic\\ngfx11\\n86\\ngfx1101\\n'",
    );
    p.gpu("targets --detect").prints("gfx1101\n");
    p.script("bin/rocm_agent_enumerator", "echo gfx942; exit 1");
    p.script("rocm/bin/rocm_agent_enumerator", "echo gfx1030");
    p.with("HIPCC", p.script("rocm/bin/hipcc", ""))
        .gpu("targets --detect")
        .prints("gfx1030\n");
    p.script("bin/nvidia-smi", "sleep 900");
    p.gpu("targets --detect")
        .fails(2, "nvidia-smi: did not finish within 5 s");
}

#[test]
fn a_card_that_the_compiler_cannot_serve_is_named_and_does_not_block() {
    let p = with_topology(simple(""), &[90012]).without("HIPCC");
    p.script("bin/nvidia-smi", "for i in 0 1 2; do echo \"$i, GTX 1080, 6.1, 580.1\"; done; echo '3, RTX, A, 8.6, 580.1'; echo '4, Lost, [N/A], 580.1'");
    let run = p
        .build("--detect")
        .compiles(&["kernels/k.cu [sm_86]"])
        .says("sm_61 is left out: nvcc 13.")
        .says("cannot build sm_61");
    assert_eq!(
        run.says("gfx90c is left out")
            .says("(RTX, A)")
            .count("Detected"),
        5
    );
}

#[test]
fn the_manifests_variant_of_a_detected_chip_is_built() {
    let p = with_topology(
        simple("archs = 'gfx90a:xnack+ gfx90a:xnack- gfx942:sramecc- gfx1100 sm_80 sm_90a'"),
        &[90010, 90402],
    );
    p.script("bin/nvidia-smi", "echo '0, H100, 9.0, 580.1'");
    p.gpu("targets --detect --separator ' '")
        .prints("gfx90a:xnack- gfx90a:xnack+ gfx942 sm_90a\n");
}

#[test]
fn the_driver_library_is_asked_before_any_tool() {
    simple("")
        .with_nvidia_gpu()
        .gpu("targets --detect")
        .prints("sm_86\n")
        .says("sm_86 (RTX), from the CUDA driver");
}

#[test]
fn selection_is_per_device_and_a_miss_points_to_one_that_works() {
    let body = r#"for device in gpu_bundle::driver::devices() {
        println!("{} {} {}: {}", device.index, device.name, device.gpu, gpu::BUNDLE.select("k", &device).map_or_else(|e| e.to_string(), |i| i.target().to_string()));
    }"#;
    let p = simple("archs = 'gfx1032'")
        .with_program(body)
        .with_amd_gpus(
            &tools::installed("rocm/usr/include"),
            ["gfx902:xnack-", "gfx1032"],
        );
    p.cargo("run").says("0 First gfx902:xnack-: no image of `k` runs on gfx902:xnack-: the bundle holds gfx1032; use device 1 (gfx1032)").says("1 Second gfx1032: gfx1032");
    p.gpu("targets --detect")
        .prints("gfx902\ngfx1032\n")
        .says("from the HIP runtime");
}

#[test]
fn a_hip_runtime_that_is_not_on_the_loaders_path_is_found_under_rocm_path() {
    let p = simple("").with_amd_gpus(&tools::installed("rocm/usr/include"), ["gfx90a", "gfx1100"]);
    let p = p.with("ROCM_PATH", &p.home).without("LD_LIBRARY_PATH");
    p.gpu("targets --detect").prints("gfx90a\ngfx1100\n");
}

/// Puts a library that is compiled from `code` on the loader's path.
fn with_library(p: &Project, name: &str, code: &str, flags: &str) -> Project {
    let folder = p.at("lib").file("library.c", code);
    let command = format!("-shared -fPIC library.c -o {name} {flags}");
    folder.run("gcc", &command).ok();
    p.with("LD_LIBRARY_PATH", &folder.root)
}

#[test]
fn a_broken_driver_is_never_taken_for_no_gpu() {
    const FAULT: &str =
        "the CUDA driver is broken: cuInit failed with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)";
    let body = "println!(\"{}\", gpu_bundle::driver::devices().len());
        println!(\"{:?}\", gpu_bundle::driver::try_devices().map(|all| all.len()));";
    let p = simple("archs = 'compute_80'").with_program(body);
    p.cargo("run").prints("0\nOk(0)\n").lacks("is broken");

    let p = with_library(&p, "libcuda.so.1", "int cuInit() { return 803; }", "");
    p.run(p.binary(), "")
        .ok()
        .says(&format!("warning: {FAULT}"))
        .says(&format!("Err({FAULT}"));
    for command in [
        "targets",
        "targets --detect-fallback sm_80",
        "--detect-fallback sm_80",
    ] {
        p.gpu(&format!("{command} --detect"))
            .fails(2, FAULT)
            .lacks("no GPU");
    }
    p.clone()
        .without("HIPCC")
        .gpu("doctor")
        .ok()
        .says(FAULT)
        .lacks("none was found");
    p.script("bin/nvidia-smi", "echo '0, H100, 9.0, 580.1'");
    p.gpu("targets --detect")
        .prints("sm_90\n")
        .says(&format!("warning: {FAULT}"));
}

#[test]
fn a_driver_that_the_loader_passes_over_is_broken_unless_it_is_for_other_programs() {
    const CLASS: usize = 4;
    const MACHINE: usize = 18;
    let p = with_library(&simple(""), "libcuda.so.1", "", "");
    let library = p.home.join("lib/libcuda.so.1");
    let whole = std::fs::read(&library).unwrap();
    let detect_with = |position: usize, value: u8| {
        let mut bytes = whole.clone();
        bytes[position] = value;
        std::fs::write(&library, bytes).unwrap();
        p.gpu("targets --detect")
    };
    detect_with(MACHINE, 2)
        .fails(2, "the CUDA driver is broken")
        .says("another processor");
    detect_with(CLASS, 1).fails(2, "no GPU").lacks("broken");

    std::fs::remove_file(&library).unwrap();
    std::os::unix::fs::symlink("gone.so", &library).unwrap();
    p.gpu("targets --detect")
        .fails(2, "libcuda.so.1 does not load: it is a link to gone.so");
    let stubs = p.home.join("stubs");
    std::fs::rename(p.home.join("lib"), &stubs).unwrap();
    p.with("LD_LIBRARY_PATH", &stubs)
        .gpu("targets --detect")
        .fails(2, "no GPU")
        .lacks("broken");

    std::fs::create_dir(p.home.join("lib")).unwrap();
    std::os::unix::fs::symlink("gone.so", p.home.join("lib/libamdhip64.so.7")).unwrap();
    p.with("ROCM_PATH", &p.home)
        .without("LD_LIBRARY_PATH")
        .gpu("targets --detect")
        .fails(2, "the HIP runtime is broken");
}

#[test]
fn a_runtime_that_lacks_a_library_of_its_own_is_broken_and_not_absent() {
    let p = with_library(&simple(""), "libneeded.so", "", "");
    let code = "int hipGetDeviceCount() { return 35; }
        const char *hipGetErrorName() { return \"hipErrorInsufficientDriver\"; }";
    let flags = "-Wl,--no-as-needed -L. -lneeded";
    let p = with_library(&p, "libamdhip64.so.7", code, flags);
    p.gpu("targets --detect").fails(
        2,
        "hipGetDeviceCount failed with hipErrorInsufficientDriver (35)",
    );
    std::fs::remove_file(p.home.join("lib/libneeded.so")).unwrap();
    p.gpu("targets --detect").fails(
        2,
        "the HIP runtime is broken: libamdhip64.so.7 does not load: libneeded.so",
    );
}

#[test]
fn the_real_hip_runtime_answers_no_device() {
    let (loader, libraries) = tools::rocm_loader();
    simple("")
        .exec(
            loader,
            &["--library-path", &libraries, TOOL, "targets", "--detect"],
        )
        .fails(2, "tried the HIP runtime: no device");
}
