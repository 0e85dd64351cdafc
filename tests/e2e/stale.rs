//! Whatever changes, the next build is what a clean one would be.

use crate::support::{Project, compilers, kernel, project, simple, tools};

const BOTH: &[&str] = &["kernels/k.cu [gfx90a]", "kernels/k.cu [sm_80]"];

fn including(line: &str) -> Project {
    project("archs = ['gfx90a', 'sm_80']\ninclude = ['first', 'middle', 'second']")
        .file("kernels/k.cu", &format!("{line}\n{}", kernel("VALUE")))
        .file("first/unrelated.h", "")
        .file("middle/unrelated.h", "")
        .file("second/lib/value.h", "#define VALUE 1\n")
}

#[test]
fn a_new_header_that_shadows_an_old_one_is_seen() {
    let p = including("#include \"lib/value.h\"");
    p.build("")
        .compiles(BOTH)
        .says("it has not been built before");
    p.build("").compiles(&[]).lacks("Building");
    for (value, folder) in ["middle", "first", "kernels"].iter().enumerate() {
        p.write(
            &format!("{folder}/lib/value.h"),
            format!("#define VALUE {}\n", value + 2),
        );
        p.build("").compiles(BOTH).says("appeared");
    }
    p.assert_equals_clean_build();
}

#[test]
fn a_header_that_shadows_the_toolchains_is_seen() {
    let p = including("#include <lib/value.h>");
    p.build("").ok();
    p.write("first/stdlib.h", "#error shadowed");
    p.build("--keep-going").fails(101, "gfx90a, sm_80");
}

#[test]
fn has_include_and_computed_includes_are_seen() {
    let p =
        including("#if __has_include(<option.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif");
    p.build("").ok();
    p.write("second/option.h", "");
    p.build("").compiles(BOTH);
    std::fs::remove_file(p.root.join("second/option.h")).unwrap();
    p.build("").ok();
    p.assert_equals_clean_build();

    p.write(
        "kernels/k.cu",
        format!(
            "#define NAME \"lib/value.h\"\n#include NAME\n{}",
            kernel("VALUE + 5")
        ),
    );
    p.build("").compiles(BOTH);
    p.write("kernels/lib/value.h", "#define VALUE 9\n");
    p.build("").compiles(BOTH);
}

#[test]
fn an_edit_with_the_same_size_and_time_is_seen_and_a_touch_is_not() {
    let p = including("#include <lib/value.h>");
    p.build("").ok();
    p.build("").ok();
    p.write_backdated("second/lib/value.h", "#define VALUE 2\n");
    p.build("")
        .compiles(BOTH)
        .says("second/lib/value.h changed");
    p.write("second/lib/value.h", "#define VALUE 2\n");
    p.build("").compiles(&[]).lacks("Building");
}

#[test]
fn an_edit_made_during_the_build_is_not_lost_or_kept_under_the_old_key() {
    for order in ["edit; real \"$@\"", "real \"$@\"; edit"] {
        let edit = "edit() { [ -e $home/edited ] || { touch $home/edited; sed -i 's/= 1/= 2/' kernels/k.cu; }; }";
        let p = simple("archs = 'gfx90a'").faulty_clang(&format!("{edit}\n{order}"));
        p.build("").ok();
        p.assert_equals_clean_build();
        p.write("kernels/k.cu", kernel("1"));
        p.build("").ok();
        p.assert_equals_clean_build();
    }
}

#[test]
fn flags_variables_named_files_and_the_compiler_are_in_the_key() {
    const JOB: &[&str] = &["kernels/k.cu [gfx90a]"];
    let p = simple("archs = 'gfx90a'");
    let with_clang = |flag: &str| {
        let clang = format!("exec {:?} \"$@\" {flag}", compilers::clang());
        p.with("HIPCC", p.script("other/clang", &clang))
    };
    with_clang("-O3").build("").compiles(JOB);
    let p = with_clang("-O2");
    p.build("").compiles(JOB).says("the compiler changed");
    let p = p.manifest("archs = 'gfx90a'\nflags = ['-ffast-math']");
    p.build("").compiles(JOB).says("the command line changed");
    p.with("CPATH", p.at("more").root)
        .build("")
        .says("the environment changed");
    p.with("CCC_OVERRIDE_OPTIONS", "+-O1")
        .env("UNRELATED", "1")
        .build("")
        .compiles(&[])
        .lacks("Building");

    let p = p
        .manifest("archs = 'gfx90a'\nflags = ['@flags.txt']")
        .file("flags.txt", "-DA");
    p.build("").compiles(JOB);
    p.write("flags.txt", "-DB");
    p.build("").compiles(JOB).says("flags.txt changed");
}

#[test]
fn a_device_library_replaced_in_place_is_seen() {
    let p = simple("archs = 'gfx90a'").with_all_headers();
    p.exec(
        "cp",
        &[
            "-rL",
            tools::installed("rocm/usr/amdgcn/bitcode")
                .to_str()
                .unwrap(),
            "../bitcode",
        ],
    )
    .ok();
    let p = p.with(
        "HIPCC_COMPILE_FLAGS_APPEND",
        format!(
            "--hip-device-lib-path={}/bitcode {}",
            p.home.display(),
            compilers::hip_flags()
        ),
    );
    p.build("").ok();
    p.write(
        "../bitcode/oclc_isa_version_90a.bc",
        p.bytes("../bitcode/oclc_isa_version_942.bc"),
    );
    p.build("")
        .compiles(&["kernels/k.cu [gfx90a]"])
        .says("the compiler changed");
}

#[test]
fn seeded_random_edits_always_equal_a_clean_build() {
    let source = |n: u64, gap: u64| {
        let lines = "\n".repeat(gap as usize);
        format!(
            "#include \"a.h\"\n{lines}namespace {{ __device__ int hidden = {n}; }}\n{}",
            kernel("A + B + D + hidden++ + LINE")
        )
    };
    for mut seed in [1_u64, 2] {
        let mut next = |bound: u64| {
            seed = seed
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (seed >> 33) % bound
        };
        let manifest = |d: u64| {
            format!("archs = ['gfx1100', 'sm_80']\ninclude = ['one', 'two']\ndefines.D = {d}")
        };
        let p = project(&manifest(0))
            .file("kernels/k.cu", &source(0, 0))
            .file("one/unrelated.h", "")
            .file("two/b.h", "#define B 0\n");
        p.write("two/a.h", "#include <b.h>\n#define A 0\n#define LINE 0\n");
        for _ in 0..8 {
            for _ in 0..2 {
                let folder = ["kernels", "one", "two"][next(3) as usize];
                let n = next(3);
                let line = ["0", "__LINE__", "__builtin_LINE()"][next(3) as usize];
                match next(7) {
                    0 => {
                        p.write("kernels/k.cu", source(n, next(3)));
                    }
                    1 => {
                        let text = format!("#include <b.h>\n#define A {n}\n#define LINE {line}\n");
                        p.write(&format!("{folder}/a.h"), text);
                    }
                    2 => {
                        p.write(&format!("{folder}/b.h"), format!("#define B {n}\n"));
                    }
                    3 => p.write_backdated("two/b.h", &format!("#define B {n}\n")),
                    4 => {
                        p.run("rm", "-f kernels/a.h one/a.h one/b.h").ok();
                    }
                    5 => {
                        p.write(
                            "kernels/k.cu",
                            format!("// a comment\n{}", p.read("kernels/k.cu")),
                        );
                    }
                    _ => {
                        p.clone().manifest(&manifest(n));
                    }
                }
            }
            p.build("").ok();
            p.assert_equals_clean_build();
        }
    }
}
