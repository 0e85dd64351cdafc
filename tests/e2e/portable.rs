//! One source for both vendors: the header that `init` writes, and the help for a CUDA-only source.

use crate::support::{kernel, project};

const HEADER: &str = include_str!("../../src/cli/commands/init/sample/portable.h");

#[test]
fn the_header_builds_for_both_vendors_and_knows_each_images_wave_size() {
    let p = project("archs = 'gfx90a gfx1100 sm_80'")
        .with_all_headers()
        .file("kernels/portable.cu", include_str!("../data/portable.cu"));
    p.gpu("init --portable")
        .ok()
        .says("Created kernels/portable.h");
    p.gpu("init --portable").ok().says("set up already");
    let inspected = p.gpu("inspect --message-format json").ok().lacks("warning");
    let sizes = inspected.json("gpu-inspect").into_iter().map(|image| {
        let lanes = image["kernels"][0]["shared_bytes"].as_u64().unwrap() / 4;
        assert_eq!(image["wave_size"], lanes);
        lanes
    });
    assert_eq!(Vec::from_iter(sizes), [64, 32, 32]);

    p.write("kernels/portable.h", "// Mine.\n");
    p.gpu("init --portable")
        .fails(2, "portable.h is in the way");
    assert_eq!(p.read("kernels/portable.h"), "// Mine.\n");
    assert_eq!(include_str!("../../kernels/kernels/portable.h"), HEADER);
}

#[test]
fn a_source_for_cuda_alone_gets_help_that_works() {
    let p = project("archs = 'gfx90a'").file("kernels/k.cu", &kernel("threadIdx.x"));
    let include = "force-include = [\"hip/hip_runtime.h\"]";
    p.build("").exits(101).says(include).lacks("--portable");
    let p = p
        .manifest(&format!(
            "archs = 'gfx90a'\n[package.metadata.gpu.hip]\n{include}"
        ))
        .with_all_headers();
    p.build("").ok();

    let only = "only = [\"cuda\"]";
    p.write("kernels/half.cu", "#include <cuda_fp16.h>\n");
    p.write("kernels/cub.cu", "#include <cub/cub.cuh>\n");
    p.build("")
        .exits(101)
        .says_once("`cargo gpu-build init --portable`")
        .says_once(only);
    let rule = format!("[[package.metadata.gpu.rule]]\nsources = ['kernels/cub.cu']\n{only}");
    let plan = p
        .manifest(&format!("archs = 'gfx90a sm_80'\n{rule}"))
        .gpu("--dry-run");
    plan.ok().lacks("warning");
}
