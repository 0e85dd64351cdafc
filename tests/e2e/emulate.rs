//! `--emulate`. The first test's program and kernels are in `tests/data/emulate`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY, files_in, project, simple};

/// One crate serves every part of this test, since building it is what takes time.
#[test]
fn a_program_runs_and_is_checked_on_each_target() {
    let p = project("archs = 'gfx9-generic sm_80 compute_80'\nbindings = 'src/kernels.rs'")
        .with_all_headers()
        .with_program("")
        .with_nvidia_gpu();
    for (name, text) in files_in(&Path::new(REPOSITORY).join("tests/data/emulate")) {
        let folder = if name.ends_with(".rs") {
            "src"
        } else {
            "kernels"
        };
        p.write(&format!("{folder}/{name}"), text);
    }
    let header = include_str!("../../src/cli/commands/init/sample/portable.h");
    p.write("kernels/portable.h", header);
    p.gpu("bindings").ok();
    each_target_is_a_device_and_real_ones_are_hidden(&p);
    each_problem_is_shown_once_and_fails_the_command(&p);
    one_tests_finding_fails_no_other(&p);
    the_server_and_its_program_end_together(&p);
    a_doc_test_is_emulated(&p);
}

fn each_target_is_a_device_and_real_ones_are_hidden(p: &Project) {
    p.gpu("run --emulate -- describe work warning")
        .says("Emulating gfx900 (gfx9-generic), sm_80, sm_90 (compute_80)")
        .says_once("warning[global-race]")
        .says("Emulated 18 launches on gfx900, sm_80, sm_90")
        .prints(
            "emulated gfx9-generic: gfx900 gfx9-generic [64, 0] 65536\n\
             emulated sm_80: sm_80 sm_80 [32, 800] 166912\n\
             emulated compute_80: sm_90 compute_80 [32, 800] 232448\n",
        );
}

fn line_of(p: &Project, end: &str) -> usize {
    let source = p.read("kernels/k.cu");
    1 + source.lines().position(|line| line.ends_with(end)).unwrap()
}

fn each_problem_is_shown_once_and_fails_the_command(p: &Project) {
    let run = p.gpu("run --emulate --max-steps 5000 --message-format json -- bugs");
    let call = line_of(p, "add_one(totals, threadIdx.x);");
    let run = run
        .exits(1)
        .says("error: the emulator has reported 7 errors")
        .says("--max-steps 50000")
        .says("cannot launch \"agree\" in clusters of [2, 1, 1]: a launch in clusters cannot be emulated")
        .says(&format!("helpers.h:2, inlined at {}/kernels/k.cu:{call}: thread 4", p.root.display()));
    let manual = include_str!("../../docs/emulator.md");
    let example = manual
        .split("```text\n")
        .nth(1)
        .and_then(|it| it.split("```").next());
    assert!(run.stderr.contains(example.unwrap()), "{}", run.stderr);

    let messages = |reason: &str| -> Vec<Value> {
        let all = run.stdout.lines().flat_map(serde_json::from_str::<Value>);
        all.filter(|message| message["reason"] == reason).collect()
    };
    let findings = messages("gpu-finding");
    let kinds = Vec::from_iter(findings.iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(
        kinds,
        ["out-of-bounds", "shared-race", "uninitialised", "endless"]
    );
    for finding in &findings {
        assert_eq!(
            finding["gpus"],
            json!(["gfx900", "sm_80", "sm_90"]),
            "{finding}"
        );
    }
    let overrun = &findings[0];
    let fields = ["kernel", "object", "file", "line", "thread"].map(|name| &overrun[name]);
    let header = p.root.join("kernels/helpers.h");
    assert_eq!(
        json!(fields),
        json!(["overrun", "totals", header, 2, [4, 0, 0]])
    );
    assert_eq!(overrun["callers"][0]["line"], call);
    assert_eq!(findings[1]["object"], "tile");
    assert_eq!(findings[2]["line"], line_of(p, "// forward"));

    let refusals = messages("gpu-refusal");
    let of_amd = refusals
        .iter()
        .find(|it| it["gpus"] == json!(["gfx900"]))
        .unwrap();
    assert_eq!(
        json!([of_amd["kernel"], of_amd["line"]]),
        json!(["unknown", line_of(p, "// unknown")])
    );
    assert_eq!(messages("gpu-emulated").len(), 3);
}

fn one_tests_finding_fails_no_other(p: &Project) {
    p.gpu("test --emulate -- --test-threads 3")
        .exits(101)
        .says("2 passed; 1 failed")
        .says("---- bad stdout ----\nthread 0 has 42\nthread 1 has 42\n")
        .lacks("has 41")
        .says_once("error[out-of-bounds]");
}

fn the_server_and_its_program_end_together(p: &Project) {
    p.gpu("run --emulate -- lose-server")
        .fails_after_the_program("error: the emulator's process has ended (signal: 9")
        .says("cannot allocate 4 bytes: the emulator's process has ended")
        .lacks("no kernel was launched");
    p.gpu(&format!("run --emulate --max-steps {} -- hang", u64::MAX))
        .says("warning: no kernel was launched, so `--emulate` has checked nothing");
    p.wait_for_the_end_of("server.pid");
}

fn a_doc_test_is_emulated(p: &Project) {
    let test = format!(
        "```\nuse {}::*;
        let gpu = &gpu_bundle::launch::Context::all(&BUNDLE).unwrap()[0];
        assert_eq!(gpu.load(&BUNDLE, modules::K).unwrap().global(kernels::k::FACTOR).unwrap().download().unwrap(), 3);\n```",
        p.name
    );
    let code = "pub mod kernels;\ngpu_bundle::include_bundle!();";
    p.write("src/lib.rs", format!("#![doc = {test:?}]\n{code}"));
    p.gpu("test --doc --emulate").says("1 passed");
}

impl crate::support::Run {
    #[track_caller]
    fn fails_after_the_program(self, text: &str) -> Self {
        self.exits(1)
            .says(text)
            .says("error: the emulator has reported")
    }
}

const OVERRUN: &str = "extern \"C\" __global__ void k(int *cells) { cells[1] = 1; }\n";

/// Launches `k` on a buffer that is too short, with no bindings, in the module that each argument
/// names.
const PROGRAM: &str = r#"
use gpu_bundle::{Bundle, Kernel, Out, launch::*};
struct K<'a, const IS_TWIN: bool>(#[allow(dead_code)] Out<'a, i32>);
impl<const IS_TWIN: bool> Kernel for K<'_, IS_TWIN> {
    const MODULE: &'static str = if IS_TWIN { "twin" } else { "k" };
    const NAME: &'static std::ffi::CStr = c"k";
    const MAX_THREADS: Option<u32> = None;
    const OFFSETS: &'static [usize] = &[0];
}
fn launch<const IS_TWIN: bool>(bundle: &Bundle) {
    for gpu in Context::all(bundle).unwrap() {
        let result = gpu.load(bundle, K::<IS_TWIN>::MODULE).and_then(|module| unsafe {
            module.launch(Grid::linear(1, 1), K::<IS_TWIN>(gpu.zeros(1)?.write()))
        });
        println!("{}: {}", gpu.device().gpu, result.unwrap_err());
    }
}
unsafe extern "C" {
    fn launcher() -> i32;
    safe static TILE_SIZE: i32;
}
for case in std::env::args().skip(1) {
    match &*case {
        "own" => launch::<false>(&gpu::BUNDLE),
        "twin" => launch::<true>(&gpu::BUNDLE),
        "dependency" => launch::<false>(&dependency::BUNDLE),
        "newer" => launch::<false>(&newer::BUNDLE),
        "library" => println!("{TILE_SIZE}, and then {}", { println!("tile {TILE_SIZE}"); unsafe { launcher() } }),
        path => launch::<false>(&Bundle::open(path).unwrap()),
    }
}"#;

#[test]
fn each_image_gets_its_own_current_text_and_no_library_is_called() {
    let library = "[package.metadata.gpu.library.host]\nsources = ['host.cu']\nbackend = 'hip'";
    let p = project(&format!("archs = 'gfx90a sm_80 sm_86'\ncuda.share-ptx = true\n{library}"))
        .file("kernels/k.cu", OVERRUN)
        .file("kernels/twin.cu", &format!("\n{OVERRUN}"))
        .file(
            "host.cu",
            "#include <hip/hip_runtime.h>\n__global__ void k() {}\nextern \"C\" { int TILE_SIZE = 16; }\n\
             extern \"C\" int launcher() { k<<<1, 1>>>(); return hipGetLastError(); }\n",
        )
        .with_program(PROGRAM);
    let name = p.member(
        "dependency",
        "archs = 'gfx90a sm_80'\nprebuilt = 'prebuilt.gpub'",
    );
    p.write("dependency/kernels/k.cu", format!("\n\n{OVERRUN}"));
    // Another version of that package, with an equal bundle.
    p.member("newer", "archs = 'gfx90a sm_80'");
    let renamed = format!("name = '{name}'\nversion = '2.0.0'");
    let newer = p.read("newer/Cargo.toml");
    p.write(
        "newer/Cargo.toml",
        newer.replace(&format!("name = '{}_newer'", p.name), &renamed),
    );
    p.write("newer/kernels/k.cu", format!("\n\n\n\n{OVERRUN}"));
    let entry = |folder: &str| format!("{folder} = {{ path = '{folder}', package = '{name}' }}\n");
    let dependency = format!("[dependencies]\n{}{}", entry("dependency"), entry("newer"));
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml")
            .replacen("[dependencies]\n", &dependency, 1),
    );
    p.gpu("prebuild --manifest-path dependency/Cargo.toml").ok();
    p.build("").ok();
    let plain = p.bytes(&p.bundle_path());

    // sm_86 runs the dependencies' images for sm_80, so only they need that text.
    let run = p.gpu("run --emulate gfx90a,sm_86 -- own twin dependency newer library");
    assert_eq!(run.count("twin.cu [gfx90a]"), 0);
    assert_eq!(run.count("twin.cu [emulated sm_86]"), 1);
    assert_eq!(run.count("twin.cu [emulated sm_80]"), 0);
    let run = run
        .exits(101)
        .says_once("--> kernels/k.cu:1:")
        .says_once("--> kernels/twin.cu:2:")
        .says_once("--> dependency/kernels/k.cu:3:")
        .says_once("--> newer/kernels/k.cu:5:")
        .says("tile 16\n")
        .says_once("error: the call of `launcher` cannot be emulated");
    assert_eq!(
        run.count("error[out-of-bounds]: out-of-bounds write to `cells`"),
        4
    );
    assert_eq!(run.count("in the kernel `k`, on gfx90a, sm_86\n"), 4);
    assert!(!p.needed(&p.binary()).iter().any(|it| it.contains("hip")));
    assert!(plain == p.bytes(&p.bundle_path()));
    p.exec(p.binary(), &["library"])
        .exits(101)
        .says("`launcher` was called, but this build");

    // This edit changes no image, so the old bundle is still this build's.
    p.write("old.gpub", &plain);
    p.write("kernels/k.cu", format!("\n\n\n{OVERRUN}"));
    p.gpu("run --emulate gfx90a,sm_86 -- old.gpub")
        .fails_after_the_program("--> kernels/k.cu:4:")
        .says("in the kernel `k`, on gfx90a, sm_86\n")
        .lacks("k.cu:1");
    p.write("kernels/k.cu", OVERRUN.replace("= 1", "= 2"));
    p.gpu("run --emulate gfx90a,sm_86 -- old.gpub")
        .fails_after_the_program("it is not the image that this command has built");
}

#[test]
fn a_package_with_no_script_is_emulated_and_a_wrong_list_is_refused() {
    let p = simple("archs = 'gfx90a sm_80'\ncuda.optional = true")
        .with_cargo()
        .without("NVCC");
    p.gpu("run --emulate")
        .says("Compiled kernels/k.cu [emulated gfx90a]")
        .says("Emulating gfx90a\n");
    for target in ["gfx1100", "sm_80"] {
        p.gpu(&format!("run --emulate {target}"))
            .fails(
                2,
                &format!("{target} cannot be emulated, since no kernel is built for it"),
            )
            .says(&format!("write `--arch {target} --emulate`"));
    }
    p.gpu("test --emulate softmax")
        .fails(2, "write `--emulate -- softmax`");
    p.gpu("test --emulate detect")
        .fails(2, "write `--detect --emulate`");
    p.gpu("bench --emulate")
        .fails(2, "`bench` does not take `--emulate`");
    p.with("GPU_BUILD_STUB", "1")
        .gpu("run --emulate")
        .fails(2, "a stub has no kernels");
}
