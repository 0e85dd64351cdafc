//! `-D`, `--module` and `--line-info`, and what cargo prints meanwhile.

use super::kernels;
use crate::support::{TOOL, contains, kernel, project, simple, tools};

const TILED: &str = r#"#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
extern "C" __global__ void tiled(int *x) { __shared__ volatile char s[TILE]; s[*x] = 1; }
"#;

#[test]
fn a_define_replaces_every_other_and_lasts_for_one_command() {
    let p = project(
        "archs = 'gfx90a sm_80'\ndefines.TILE = 16\ncuda.flags = '-DTILE=32'\n\
         library.l = { sources = 'host/*.cu', backend = 'hip' }",
    )
    .file("kernels/m.cu", TILED)
    .file("host/l.cu", TILED);
    let sizes = |args: &str| {
        Vec::from_iter(
            kernels(&p, args)
                .iter()
                .map(|it| it["shared_bytes"].to_string()),
        )
    };
    assert_eq!(sizes("-D TILE=64"), ["64", "64", "64"]);
    assert_eq!(sizes("--module m"), ["16", "32"]);
    assert_eq!(sizes("--module l -DTILE=64"), ["64"]);
    p.build("-D TILE=64").compiles(&[]).lacks("warning");
    p.gpu(&format!("inspect {}", p.bundle_path()))
        .says("was built with `-D TILE=64`");
    p.gpu("inspect --module n")
        .fails(2, "no module or library is named `n`");
    p.gpu("inspect -D 1=2").exits(2);
}

#[test]
fn releases_refuse_them() {
    let p = simple("archs = 'sm_80'\nprebuilt = 'p.gpub'");
    for option in ["-D A=1", "--module k", "--line-info"] {
        for command in ["dist --out dist", "prebuild", "prebuild --check"] {
            p.gpu(&format!("{command} {option}"))
                .fails(2, "a release is built from the manifest alone");
        }
        p.gpu(&format!("--shard 1/2 {option}"))
            .fails(2, &format!("a release cannot be built with `{option}`"));
    }
}

#[test]
fn through_cargo_they_pass_a_prebuilt_file_by_and_keep_rusts_constants_true() {
    let p = project(
        "archs = 'sm_80'\ndefines.TILE = 16\nbindings = 'src/kernels.rs'\nprebuilt = 'p.gpub'",
    )
    .file("kernels/m.cu", TILED)
    .file("kernels/k.cu", &kernel("1"))
    .with_program(
        r#"#[allow(warnings)] #[path = "kernels.rs"] mod kernels;
            println!("{} {}", kernels::TILE, gpu::BUNDLE.images().unwrap().count());"#,
    );
    p.gpu("bindings").ok();
    p.gpu("prebuild").ok();
    let shared = || {
        kernels(&p, &format!("{} --kernel tiled", p.binary().display()))[0]["shared_bytes"].clone()
    };

    p.gpu("run -D TILE=64")
        .fails(1, "TILE=64, but `TILE` is 16 in src/kernels.rs");
    assert_eq!(kernels(&p, "--module m -D TILE=64")[0]["shared_bytes"], 64);
    p.gpu("bindings -D TILE=64").ok();
    p.gpu("run -D TILE=64 --module m")
        .prints("64 1\n")
        .says_once("Finished");
    assert_eq!(shared(), 64);
    p.gpu("run").exits(1);
    p.gpu("bindings").ok();
    p.cargo("run").prints("16 2\n");
    assert_eq!(shared(), 16);

    // `script` gives the command a terminal, on which cargo's own bar shows. Cargo waits half a second first.
    let wrapper = p.script("slow-rustc", "sleep 1; exec \"$@\"");
    let on_terminal = p
        .with("TERM", "xterm")
        .env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    on_terminal
        .exec(
            "script",
            &[
                "-qec",
                &format!("stty cols 100 rows 30; {TOOL} test --color never"),
                "/dev/null",
            ],
        )
        .says("Building [")
        .says_once("Finished");
}

#[test]
fn line_information_names_this_checkouts_files() {
    let first = project("archs = 'gfx90a sm_80'").file("kernels/k.cu", &kernel("1"));
    first.build("").ok();
    let plain = first.bytes(&first.bundle_path());
    first.build("--line-info").ok();

    let p = first.copy_to("second");
    p.build("--line-info")
        .compiles(&["kernels/k.cu [gfx90a]", "kernels/k.cu [sm_80]"]);
    let line = format!("{}/kernels/k.cu", p.root.display());
    let objdump = |p: &crate::support::Project| {
        p.exec(
            tools::llvm("llvm-objdump"),
            &["-dSl", &p.result("gfx90a/k.hsaco")],
        )
    };
    objdump(&p).says(&line).says("*out = 1;");
    p.exec(tools::cuda("nvdisasm"), &["-g", &p.result("sm_80/k.cubin")])
        .says(&line);
    p.build("").compiles(&[]);
    assert!(p.bytes(&p.bundle_path()) == plain);

    // The compiler's own flag does the same, but a release is the same in any folder.
    let p = p.env("HIPCC_COMPILE_FLAGS_APPEND", "-gline-tables-only");
    p.build("--arch gfx90a").ok();
    objdump(&p).says(&line);
    p.gpu("dist --arch gfx90a --out out").ok();
    let files = crate::support::files_in(&p.root.join("out/modules"));
    assert!(
        files
            .values()
            .all(|bytes| contains(bytes, "/package") && !contains(bytes, "second"))
    );
}
