//! The key `share-ptx`, against nvcc's own `-gencode`.

use crate::support::{Project, compilers, contains, kernel, project};

/// libdevice has another `sinpif` from sm_86 on, so the cubin shows whose PTX it came from.
const SINE: &str = "extern \"C\" __device__ float __nv_sinpif(float);\n\
                    extern \"C\" __global__ void k(float *x) { x[0] = __nv_sinpif(x[1]) + EXTRA; }\n";

fn sine(extra: &str) -> String {
    format!("{extra}\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n{SINE}")
}

/// nvcc's own cubin of `kernels/k.cu` for sm_86, from the PTX of this architecture.
fn nvccs_cubin(p: &Project, ptx: u32) -> Vec<u8> {
    let args = format!("-O3 -cubin -gencode arch=compute_{ptx},code=sm_86 kernels/k.cu -o ../own");
    p.run(compilers::nvcc(), &args).ok();
    p.bytes("../own")
}

fn our_cubin(p: &Project) -> Vec<u8> {
    p.bytes(&p.result("sm_86/k.cubin"))
}

#[test]
fn targets_with_the_same_text_are_assembled_from_the_lowest_ones_ptx() {
    let p = project("archs = 'sm_80 sm_86 sm_89 sm_90a compute_86'\ncuda.share-ptx = true").file(
        "kernels/k.cu",
        &sine("#if __CUDA_ARCH__ == 890\n#define EXTRA 1\n#endif"),
    );
    let run = p.build("-vv").ok().says_once("it shares the PTX of");
    let front_ends = |arch: &str| run.count(&format!("-ptx -arch=compute_{arch} "));
    assert_eq!(["80", "86", "89", "90a"].map(front_ends), [1; 4]);
    assert_eq!(run.count(" -E "), 4);
    assert!(our_cubin(&p) == nvccs_cubin(&p, 80));
    assert!(contains(
        &p.bytes(&p.result("compute_86/k.ptx")),
        ".target sm_86"
    ));
    p.assert_equals_clean_build();
    p.build("").compiles(&[]).lacks("Building");
}

#[test]
fn a_cubin_follows_the_list_and_a_header_that_only_its_leader_reads() {
    let p = project("archs = 'sm_80 sm_86'\ncuda.share-ptx = true")
        .file(
            "kernels/k.cu",
            &sine("#if __CUDA_ARCH__ == 800\n#include \"old.h\"\n#endif"),
        )
        .file("kernels/old.h", "");
    let (shared, own) = (nvccs_cubin(&p, 80), nvccs_cubin(&p, 86));
    assert!(shared != own);
    p.build("--arch sm_86").ok();
    assert!(our_cubin(&p) == own);
    p.build("").ok();
    assert!(our_cubin(&p) == shared);

    p.write("kernels/old.h", "#define EXTRA 1\n");
    p.build("").compiles(&["kernels/k.cu [sm_80]"]);
    assert!(our_cubin(&p) == own);

    p.write("kernels/old.h", "#error too old\n");
    p.build("")
        .exits(101)
        .says("could not compile kernels/k.cu for sm_80 in");
}

#[test]
fn a_follower_that_runs_alone_takes_its_cached_leaders_ptx() {
    let p = project("archs = 'sm_80 sm_86'\ncuda.share-ptx = true").file("kernels/k.cu", &sine(""));
    p.build("--arch sm_80").ok();
    p.build("-vv")
        .compiles(&["kernels/k.cu [sm_86]"])
        .lacks(" -ptx ");
    assert!(our_cubin(&p) == nvccs_cubin(&p, 80));
}

#[test]
fn an_instruction_that_only_the_leader_lacks_fails_only_the_leader() {
    let source = r#"extern "C" __global__ void k(short *out, float x) {
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(*out) : "f"(x));
    }"#;
    project("archs = 'sm_80 sm_89'\ncuda.share-ptx = true")
        .file("kernels/k.cu", source)
        .build("")
        .exits(101)
        .says("could not compile kernels/k.cu for sm_80 in")
        .says(r#"only = ["sm_89"]"#);
}

#[test]
fn targets_with_other_settings_do_not_share() {
    let manifest = "archs = 'sm_80 sm_86'\ncuda.share-ptx = true\n\
                    rule = [{ targets = 'sm_86', flags = '--fmad=false' }]";
    let p = project(manifest).file("kernels/k.cu", &kernel("1"));
    p.build("").ok().lacks("shares the PTX");
}

#[test]
fn a_library_shares_too_and_is_the_same_without_shortcuts() {
    let manifest = "archs = 'sm_80 sm_86'\ncuda.share-ptx = true\nsources = []\n\
                    library.l.sources = 'kernels/k.cu'";
    let p = project(manifest).file("kernels/k.cu", &sine(""));
    let run = p.build("-vv").ok().says_once("it shares the PTX of sm_80");
    assert_eq!(run.count("-arch compute_8"), 1);
    let archive = p.bytes(&p.result("libl.a"));
    assert!(contains_bytes(&archive, &nvccs_cubin(&p, 80)));

    let plain = p.with_cache("other-cache").env("GPU_BUILD_PLAIN", "1");
    plain.build("").ok();
    assert!(p.bytes(&p.result("libl.a")) == archive);
}

fn contains_bytes(whole: &[u8], part: &[u8]) -> bool {
    whole.windows(part.len()).any(|window| window == part)
}

#[test]
fn a_prebuilt_file_is_stale_once_the_key_changes() {
    let manifest = |is_on: bool| {
        format!("archs = 'sm_80 sm_86'\nprebuilt = 'k.gpub'\ncuda.share-ptx = {is_on}")
    };
    let p = project(&manifest(true)).file("kernels/k.cu", &kernel("1"));
    p.gpu("prebuild").ok();
    p.gpu("prebuild --check").ok();
    p.manifest(&manifest(false))
        .gpu("prebuild --check")
        .fails(1, "the settings of `k` for sm_86 changed");
}

#[test]
fn init_writes_the_key_only_for_a_list_that_can_use_it() {
    for (list, has_key) in [("sm_80,sm_86", true), ("sm_80,sm_90a,compute_90", false)] {
        let p = Project::new("crate")
            .file("Cargo.toml", "[package]\nname = 'new'\nedition = '2024'\n")
            .file("src/lib.rs", "")
            .file("kernels/k.cu", &kernel("1"));
        p.gpu(&format!("init --arch {list}")).ok();
        assert_eq!(p.read("Cargo.toml").contains("share-ptx = true"), has_key);
        p.gpu("--dry-run --kernels-only").ok();
    }
}

#[test]
fn hip_has_no_such_key() {
    project("archs = 'gfx90a'\nhip.share-ptx = true")
        .gpu("--dry-run")
        .fails(2, "unknown key `share-ptx` in [package.metadata.gpu.hip]");
}
