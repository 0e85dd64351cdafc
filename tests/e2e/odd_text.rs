//! A user's text stays text, and ordinary variants of a file give the same result.

use crate::support::launcher::library;
use crate::support::{Project, contains, kernel, project, simple, tools};

const ODD: &str = "a b,é'#(x);&";

fn assert_nothing_ran(p: &Project) {
    p.at(".").run("find", ". -name RAN").prints("");
}

#[test]
fn defines_arrive_unchanged() {
    let text = r#"a,b f<a,b> $HOME $(touch RAN) `touch RAN`; 'c' \"q\" \\ é #"#;
    let defines = format!(
        "defines = {{ TEXT = '''\"{text}\"''', 'PAIR(a, b)' = 'a + b' }}\nforce-include = 'f,orced.h'"
    );
    let source = "__device__ char text[] = TEXT;\n__global__ void k(char *out) { *out = text[PAIR(*out, FORCED)]; }\nconst char *host() { return TEXT; }";
    let libraries = "library.amd = { sources = 'host/*', backend = 'hip' }\nlibrary.nvidia = { sources = 'host/*', backend = 'cuda' }";
    let p = project(&format!(
        "archs = 'gfx90a sm_80'\nhip.force-include = 'hip/hip_runtime.h'\n{defines}\n{libraries}"
    ))
    .file("kernels/k.cu", source)
    .file("host/l.cu", source)
    .file(
        "f,orced.h",
        "#define FORCED 1\n__device__ inline void after_the_runtime_header() {}",
    );
    for plain in ["0", "1"] {
        p.with("GPU_BUILD_PLAIN", plain).build("").ok();
        for file in ["gfx90a/k.hsaco", "sm_80/k.cubin", "libamd.a", "libnvidia.a"] {
            assert!(
                contains(
                    &p.bytes(&p.result(file)),
                    &text.replace("\\\"", "\"").replace("\\\\", "\\")
                ),
                "{file}"
            );
        }
    }
    assert_nothing_ran(&p);
}

#[test]
fn odd_paths_build_in_the_project_the_cache_and_the_toolchain() {
    let p = Project::new(&format!("{ODD}\"")).manifest(&format!(
        "archs = 'gfx90a sm_80'\ninclude = ['''inc {ODD}\"$x''']"
    ));
    p.write(&format!("inc {ODD}\"$x/v.h"), "#define VALUE 1\n");
    for name in [format!("{ODD}\""), "-dash".to_owned()] {
        p.write(
            &format!("kernels/{name}.cu"),
            format!(
                "#include <v.h>\n{}",
                kernel(&format!("VALUE + {}", name.len()))
            ),
        );
    }
    let tools_folder = p.at(&format!("tools {ODD}\"$x")).root;
    std::os::unix::fs::symlink(
        tools::installed("cuda13/nvidia/cu13"),
        tools_folder.join("cuda"),
    )
    .unwrap();
    std::os::unix::fs::symlink(tools::installed("rocm/usr"), tools_folder.join("rocm")).unwrap();
    let p = p
        .with(
            "GPU_BUILD_CACHE",
            p.home.join(format!("cache {ODD}\"$(touch RAN)")),
        )
        .env("TMPDIR", p.at(&format!("tmp {ODD}")).root);
    let p = p
        .env("NVCC", tools_folder.join("cuda/bin/nvcc"))
        .env("HIPCC", tools_folder.join("rocm/bin/hipcc"))
        .with_lean_flags();
    assert_eq!(p.build("").ok().compiled().len(), 4);
    p.build("").compiles(&[]).lacks("Building");
    p.write(&format!("inc {ODD}\"$x/v.h"), "#define VALUE 2\n");
    assert_eq!(p.gpu("dist --out out").ok().compiled().len(), 4);
    assert_nothing_ran(&p);
}

#[test]
fn a_library_builds_from_any_path() {
    for archs in ["gfx90a", "sm_80"] {
        let p = library(archs, "").copy_to(&format!("{ODD}\"$(touch RAN)"));
        std::fs::rename(
            p.root.join("host/l.cu"),
            p.root.join(format!("host/{ODD}$(touch RAN).cu")),
        )
        .unwrap();
        p.build("").ok();
        assert_nothing_ran(&p);
    }
}

#[test]
fn what_nvcc_would_run_is_refused_by_name_and_hip_takes_it() {
    let p = project("archs = 'gfx90a sm_80'").file("kernels/a$(touch RAN).cu", &kernel("1"));
    p.build("")
        .fails(2, "nvcc cannot compile")
        .says("a$(touch RAN).cu");
    p.build("--backend hip").ok();
    let flagged = simple("archs = 'sm_80'\nflags = ['-Xcompiler', '-O2;touch RAN']");
    flagged
        .build("")
        .fails(2, "`-O2;touch` cannot be given to nvcc");

    let in_odd_folder = simple("archs = 'gfx90a sm_80'").copy_to("$(touch RAN)");
    in_odd_folder.build("").ok();
    in_odd_folder
        .with("GPU_BUILD_PLAIN", "1")
        .build("")
        .fails(2, "nvcc cannot compile");
    for each in [p, flagged, in_odd_folder] {
        assert_nothing_ran(&each);
    }
}

#[test]
fn file_names_cannot_break_out_of_generated_code_or_directives() {
    let p = project("archs = 'gfx90a'").with_program("println!(\"{:?} {} {}\", gpu::BUNDLE.modules().unwrap().collect::<Vec<_>>(), gpu::modules::A_B, gpu::modules::M_1);");
    for name in ["a-b", "1", "x\"; compile_error!(\"\");", "é*"] {
        p.write(&format!("kernels/{name}.hip"), kernel("1"));
    }
    p.cargo("run").prints(concat!(
        r#"["1", "a-b", "x\"; compile_error!(\"\");", "é*"] a-b 1"#,
        "\n"
    ));
    p.write("kernels/x\ncargo::rustc-cfg=evil.hip", "");
    p.cargo("build").exits(101).says("control character");
}

#[test]
fn ordinary_variants_of_manifests_and_sources_give_the_same_bundle() {
    let source = "#include \"v.h\"\n#define TWICE(x) \\\n  (2 * (x))\n".to_owned()
        + &kernel("TWICE(VALUE + D)");
    let p = project(
        "archs = ['gfx90a', 'sm_80']\n[package.metadata.gpu.defines]\nD = 1\n[[package.metadata.gpu.rule]]\nonly = ['hip', 'cuda']",
    );
    let p = p
        .file("kernels/k.cu", &source)
        .file("kernels/v.h", "#define VALUE 1\n");
    p.build("").ok();
    let expected = p.bytes(&p.bundle_path());
    let package = format!("[package]\nname = '{}'\nedition = '2024'\n", p.name);
    for manifest in [
        format!("\u{feff}{}", p.read("Cargo.toml").replace('\n', "\r\n")),
        format!(
            "{package}metadata = {{ gpu = {{ arch = 'SM_80; gfx90a', defines = {{ D = '1' }}, rule = [{{ only = 'hip,cuda' }}] }} }}"
        ),
        format!(
            "{package}metadata.gpu.archs = [\n'gfx90a', # AMD\n'8.0',\n]\nmetadata.\"gpu\".defines.D = true"
        ),
    ] {
        p.write("Cargo.toml", manifest);
        p.build("").compiles(&[]);
        assert!(p.bytes(&p.bundle_path()) == expected);
    }
    for file in ["kernels/k.cu", "kernels/v.h"] {
        p.write(
            file,
            format!("\u{feff}{}", p.read(file).replace('\n', "\r\n")),
        );
    }
    p.with_cache("other-cache").build("").ok();
    assert!(p.bytes(&p.bundle_path()) == expected);
}

#[test]
fn a_double_quote_in_a_name_is_refused_wherever_nvcc_would_run_it() {
    let p = project("archs = 'sm_80'").file("kernels/a\";touch RAN;\"b.cu", &kernel("1"));
    p.build("").ok();
    p.with("NVCC_APPEND_FLAGS", "-lineinfo")
        .build("")
        .fails(2, "nvcc cannot compile");
    p.with("GPU_BUILD_WRAPPER", "env")
        .build("")
        .fails(2, "nvcc cannot compile");
    assert_nothing_ran(&p);
}
