//! Which list wins, and what the command line says of it. `src/plan/tests` has every spelling.

use crate::support::{Project, simple};

#[test]
fn a_list_is_printed_in_order_and_a_bad_one_names_its_origin() {
    let p = Project::new("nothing");
    p.gpu("targets --separator ' ' --arch '8.0+PTX;GFX942'")
        .prints("gfx942 sm_80 compute_80\n");
    p.gpu("targets --arch ';'").fails(2, "--arch is empty");
    p.with("GPU_ARCHS", "")
        .gpu("targets")
        .fails(2, "GPU_ARCHS is empty");
    p.with("GPU_ARCHS", "gfx942 what")
        .gpu("targets")
        .fails(2, "`what`")
        .says("came from GPU_ARCHS");
    p.gpu("targets --arch gfx110X-all")
        .fails(2, "gfx1100, gfx1101, gfx1102, gfx1103");
    p.gpu("targets --arch all").fails(2, "today they are");
}

#[test]
fn cmakes_all_means_what_the_installed_nvcc_means() {
    let p = Project::new("nothing");
    for (name, expected) in [
        (
            "all",
            "sm_75 sm_80 sm_86 sm_87 sm_88 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121 compute_120\n",
        ),
        (
            "all-major",
            "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120\n",
        ),
    ] {
        p.with("CUDAARCHS", name)
            .gpu("targets --arch-from CUDAARCHS --separator ' '")
            .prints(expected);
    }
}

#[test]
fn the_first_list_wins_and_is_named() {
    let p = simple(
        "archs = ['@amd', 'sm_75']\narchs-from = ['CUDA_COMPUTE_CAP']\nsets = { amd = ['gfx90a', '@more'], more = 'gfx942' }",
    );
    let targets = |p: &Project, args: &str| p.gpu(&format!("targets --separator , {args}"));
    let p = p.env("TORCH_CUDA_ARCH_LIST", "9.0");
    targets(&p, "")
        .prints("gfx90a,gfx942,sm_75\n")
        .says("from [package.metadata.gpu]");
    let p = p.env("CUDA_COMPUTE_CAP", "86");
    targets(&p, "")
        .prints("gfx90a,gfx942,sm_86\n")
        .says("from CUDA_COMPUTE_CAP");
    let p = p.env("GPU_ARCHS", "gfx1100,sm_89");
    targets(&p, "")
        .prints("gfx1100,sm_89\n")
        .says("from GPU_ARCHS");
    targets(&p, "--arch-from TORCH_CUDA_ARCH_LIST").prints("gfx1100,sm_90\n");
    targets(
        &p.with("GPU_ARCHS", "junk"),
        "--arch-from TORCH_CUDA_ARCH_LIST --arch @more",
    )
    .prints("gfx942\n")
    .says("from --arch");
    targets(&p, "--arch-from UNSET").fails(2, "`UNSET`, which is not set");
}

#[test]
fn a_list_in_a_file_that_cargos_configuration_includes_is_obeyed() {
    let p = simple("archs = 'gfx90a'")
        .file(
            ".cargo/config.toml",
            "include = ['old.toml', { path = 'gpu.toml' }]",
        )
        .file(".cargo/old.toml", "env.GPU_ARCHS = 'gfx906'")
        .file(".cargo/gpu.toml", "env.GPU_ARCHS = 'gfx942'");
    p.gpu("targets").prints("gfx942\n");
}

#[test]
fn host_tuple_is_this_machines_platform() {
    simple("archs = 'gfx90a'")
        .build("--target host-tuple")
        .ok()
        .says("target/gpu/x86_64-unknown-linux-gnu/debug");
}

#[test]
fn the_targets_of_llvm_23_are_known() {
    let p = simple("");
    p.gpu("targets --arch gfx1250:sramecc+")
        .prints("gfx1250:sramecc+\n");
    p.gpu("coverage --arch gfx90a --gpu gfx1170")
        .fails(1, "LLVM 23 or later");
}
