//! `asm`.

use serde_json::Value;

use crate::support::{Project, Run, kernel, project, tools};

const SCALE: &str = r#"#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
#include "twice.h"
template <int N> __global__ void scale(int *x, int n) {
    for (int i = 0; i < n; i++)
        x[i] = twice(x[i]) * N;
}
template __global__ void scale<1234>(int *, int);
template __global__ void scale<4321>(int *, int);
"#;
const TWICE: &str = "static __device__ inline int twice(int v) {\n    return v ^ 0x5a5a;\n}\n";

fn with_sources(p: Project, folder: &str) -> Project {
    p.file(&format!("{folder}/scale.cu"), SCALE)
        .file(&format!("{folder}/twice.h"), TWICE)
        .file(&format!("{folder}/k.cu"), &kernel("1"))
}

fn instructions(run: Run) -> Vec<Value> {
    let mut messages = run.ok().json("gpu-asm");
    assert_eq!(messages.len(), 1);
    messages[0]["instructions"]
        .take()
        .as_array()
        .unwrap()
        .clone()
}

/// The instruction that has the header's constant must have the header's line.
#[track_caller]
fn assert_has_lines(instructions: &[Value], constant: &str) {
    let mut all = instructions.iter();
    let xor = all.find(|it| it["text"].as_str().unwrap().contains(constant));
    let xor = xor.unwrap_or_else(|| panic!("{instructions:?}"));
    assert!(
        xor["file"]
            .as_str()
            .is_some_and(|it| it.ends_with("/twice.h")),
        "{xor}"
    );
    assert_eq!(xor["line"], 2);
}

#[test]
fn it_compiles_one_module_for_one_target_and_shows_the_image_that_ships() {
    let p = with_sources(project("archs = 'gfx90a sm_80'"), "kernels");
    for (target, image, disassembler, flag) in [
        (
            "gfx90a",
            "gfx90a/scale.hsaco",
            tools::llvm("llvm-objdump"),
            "-d --symbolize-operands",
        ),
        ("sm_80", "sm_80/scale.cubin", tools::cuda("nvdisasm"), "-c"),
    ] {
        let job = format!("kernels/scale.cu [{target}]");
        let run = p
            .gpu(&format!("asm scale --arch {target}"))
            .fails(2, "2 kernels match `scale`");
        assert_eq!(run.compiled(), [&job]);
        run.says("kernels/scale.cu void scale<1234>(int*, int) _Z5scaleILi1234EEvPii");
        p.gpu(&format!("asm 'scale<1234>' --arch {target}"))
            .compiles(&[&job])
            .says(&format!(
                "// void scale<1234>(int*, int) in kernels/scale.cu for {target}\n"
            ))
            .says("// kernels/scale.cu:7 x[i] = twice(x[i]) * N;\n")
            .says("0x4d2")
            .lacks("0x10e1")
            .lacks("warning");

        let shown = instructions(p.gpu(&format!(
            "asm 'scale<1234>' --arch {target} --message-format json"
        )));
        assert_has_lines(&shown, "0x5a5a");
        p.build(&format!("--arch {target}"))
            .compiles(&[&format!("kernels/k.cu [{target}]")]);
        let theirs = p
            .run(disassembler, &format!("{flag} {}", p.result(image)))
            .ok();
        // A branch's label is numbered within what is disassembled.
        let texts = shown.iter().map(|it| it["text"].as_str().unwrap());
        let mut texts = texts.filter(|it| !it.contains("BRA") && !it.contains("branch"));
        assert!(shown.len() > 10 && texts.all(|text| theirs.count(text) > 0));
    }
    assert_has_lines(
        &instructions(p.gpu("asm 'scale<4' --ptx --message-format json")),
        "23130",
    );
    p.gpu("asm k")
        .says("this is for gfx90a; use `--arch` to see sm_80");
    p.gpu("asm nothing")
        .fails(2, "no kernel's name has `nothing`");
    p.gpu("asm k --ptx --arch gfx90a")
        .fails(2, "only NVIDIA's targets have PTX");
}

#[test]
fn it_shows_a_librarys_kernel_as_it_is_linked() {
    for (target, rdc, title) in [("gfx90a", true, "libl"), ("sm_80", false, "host/scale.cu")] {
        let manifest =
            format!("archs = '{target}'\nlibrary.l = {{ sources = 'host/scale.cu', rdc = {rdc} }}");
        let p = with_sources(project(&manifest), "host");
        let run = p.gpu("asm 'scale<1234>' --message-format json");
        assert_has_lines(
            &instructions(run.says(&format!(r#""source":"{title}""#))),
            "0x5a5a",
        );
    }
}

#[test]
fn a_files_name_chooses_among_a_librarys_namesakes() {
    let source = |value: &str| format!("static __global__ void fill(int *x) {{ *x = {value}; }}");
    let p = project("archs = 'sm_80'\nlibrary.l.sources = 'host/*.cu'")
        .file("host/a.cu", &source("0x1234"))
        .file("host/b.cu", &source("0x4321"));
    p.gpu("asm fill").fails(2, "`FILE:NAME`");
    p.gpu("asm b.cu:fill").says("0x4321").lacks("0x1234");
}

#[test]
fn under_share_ptx_a_target_has_the_ptx_that_its_cubin_comes_from() {
    let p =
        project("archs = 'sm_80 sm_86'\ncuda.share-ptx = true").file("kernels/k.cu", &kernel("7"));
    p.build("").ok();
    // Only the image with lines is new, so `--arch` has left the list alone.
    p.gpu("asm k --arch sm_86")
        .compiles(&["kernels/k.cu [sm_86]"]);
    p.gpu("asm k --arch sm_86 --ptx")
        .says("st.global")
        .says("kernels/k.cu:1");
}
