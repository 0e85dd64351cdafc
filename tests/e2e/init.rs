//! `init`, and the other commands of a first five minutes.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{Project, REPOSITORY, TOOL, files_in, kernel, simple};

#[test]
fn a_new_crate_builds_and_a_second_run_changes_nothing() {
    let outside = Project::new("outside").with_all_headers();
    symlink(TOOL, outside.home.join("bin/cargo-gpu-build")).unwrap();
    outside.cargo("new --vcs none fresh-from-init").ok();
    let p = outside.at("outside/fresh-from-init").with_cargo();
    let untouched = files_in(&p.root);
    p.cargo("gpu-build init")
        .fails(2, "`init` needs the GPUs to build for");
    p.cargo("gpu-build init --backend hip")
        .fails(2, "`init` needs the GPUs to build for");
    assert!(files_in(&p.root) == untouched);

    p.cargo("gpu-build init --arch gfx90a,sm_80")
        .ok()
        .says("Created kernels/saxpy.cu");
    p.cargo("gpu-build")
        .compiles(&["kernels/saxpy.cu [gfx90a]", "kernels/saxpy.cu [sm_80]"])
        .lacks("warning");
    p.cargo("gpu-build bindings --check")
        .ok()
        .says("Fresh src/kernels.rs");
    p.cargo("run")
        .exits(1)
        .says("this machine has no GPU to run the kernels");
    p.clone()
        .with_nvidia_gpu()
        .cargo("run")
        .prints("RTX computed [12.0, 24.0, 36.0]\n");
    p.cargo("fmt --check").ok();
    let set_up = files_in(&p.root);
    p.cargo("gpu-build init --arch gfx90a,sm_80")
        .ok()
        .says("set up already");
    assert!(files_in(&p.root) == set_up);
}

#[test]
fn a_file_in_the_place_of_the_bindings_is_kept_with_a_note() {
    let p = library("");
    p.write("src/kernels.rs", "// mine\n");
    p.gpu("init --arch sm_80")
        .ok()
        .says("no bindings are written, since src/kernels.rs exists");
    assert_eq!(p.read("src/kernels.rs"), "// mine\n");
}

#[test]
fn sources_in_any_folder_can_include_the_portable_header() {
    for folder in ["cuda", "kernels/nested"] {
        let p = library("");
        let source = "#if !__has_include(\"portable.h\")\n#error\n#endif\nextern \"C\" __global__ void k() {}\n";
        p.write(&format!("{folder}/k.cu"), source);
        p.gpu("init --arch sm_80 --portable").ok();
        p.gpu("init --portable").ok().says("set up already");
        p.gpu("--kernels-only").ok();
    }
}

#[test]
fn a_second_run_leaves_the_modules_of_a_crate_that_is_set_up() {
    let p = library("");
    p.write("kernels/attn/fwd.cu", "__global__ void k() {}");
    p.gpu("init --arch sm_80").ok();
    let manifest = p.read("Cargo.toml");
    p.write(
        "kernels/gemm.cu",
        "__global__ void k() {}\nvoid f() { k<<<1, 1>>>(); }",
    );
    p.write("notes/old.cu", "__global__ void k() {}");
    p.gpu("init").says("set up already");
    assert_eq!(p.read("Cargo.toml"), manifest);
}

#[test]
fn the_first_kernel_is_bound_unless_the_crate_has_a_use_for_the_name() {
    let outcome = |code: &str| {
        let p = library(code);
        p.gpu("init --arch sm_80")
            .ok()
            .says("Created kernels/saxpy.cu");
        (
            p.read("src/lib.rs").contains("pub mod kernels;"),
            p.read("Cargo.toml").contains("bindings"),
        )
    };
    assert_eq!(outcome("pub fn f() {}\n"), (true, true));
    assert_eq!(outcome("pub fn kernels() {}\n"), (false, false));
}

#[test]
fn an_existing_crate_keeps_all_that_it_has() {
    let manifest = "\u{feff}# Mine.\r\n[package]\r\nname = \"old\" # why\r\nedition = \"2024\"\r\nmetadata = { other = 1 }\r\n\r\n[dependencies]\r\n# None yet.\r\n";
    let p = Project::new("old")
        .file("Cargo.toml", manifest)
        .file(
            "build.rs",
            "// fn main() is below.\nfn main() {\n    println!(\"mine\");\n}\n",
        )
        .file("src/lib.rs", "use std as gpu;\n")
        .file("kernels/deep/mine.hip", &kernel("1"));
    p.gpu("init --arch 8.0+PTX --git https://example.com/tool.git")
        .ok()
        .lacks("saxpy")
        .says("`cargo::rerun-if-changed=FILE`");
    let edited = p.read("Cargo.toml");
    assert!(
        edited.starts_with("\u{feff}# Mine.\r\n[package]\r\nname = \"old\" # why\r\n")
            && edited.contains("# None yet.\r\n"),
        "{edited}"
    );
    assert!(
        edited.contains("git = \"https://example.com/tool.git\"")
            && !edited.replace("\r\n", "").contains('\n'),
        "{edited}"
    );
    assert_eq!(
        p.read("build.rs"),
        "// fn main() is below.\nfn main() {\n    cargo_gpu_build::build_script();\n    println!(\"mine\");\n}\n"
    );
    assert!(
        p.read("src/lib.rs").starts_with("use std as gpu;\n")
            && p.read("src/lib.rs").contains("pub mod gpu_kernels")
    );
    p.gpu("targets").prints("sm_80\ncompute_80\n");

    simple("")
        .gpu("init --arch sm_80 --path /")
        .fails(2, "not a checkout");
    let p = simple("").file("src/lib.rs", "mod gpu {}\n");
    p.gpu(&format!("init --arch sm_80 --path {REPOSITORY}"))
        .ok();
    assert!(p.read("src/lib.rs").contains("pub mod gpu_kernels"));
}

fn library(code: &str) -> Project {
    Project::new("library")
        .file(
            "Cargo.toml",
            "[package]\nname = 'library'\nedition = '2024'\n",
        )
        .file("src/lib.rs", code)
}

#[test]
fn a_kernel_of_the_samples_name_is_adopted_wherever_a_build_finds_it() {
    let linked = library("").file("../common/other.h", "");
    symlink("../common", linked.root.join("kernels")).unwrap();
    let linked_within = library("").file("cuda/other.h", "");
    symlink("cuda", linked_within.root.join("kernels")).unwrap();
    for p in [
        library("").file("kernels/.git", "gitdir: ../.git/modules/kernels"),
        library("").file("bench/harness.h", "#include \"../kernels/saxpy.cu\""),
        linked,
        linked_within,
    ] {
        p.write("kernels/saxpy.cu", kernel("1"));
        p.gpu("init --arch sm_80").ok().lacks("saxpy");
        assert_eq!(p.read("kernels/saxpy.cu"), kernel("1"));
        p.gpu("--dry-run").ok().says_once("saxpy build");
    }
}

#[test]
fn code_is_placed_by_its_syntax() {
    let tests = "#[cfg(feature = \"slow\")]\n#[cfg(test)]\nmod tests {\n}\n";
    let decoy = "// cargo_gpu_build\nconst PROBE: &str = r#\"\nfn main() {\n}\n\"#;\n";
    let mains = |body: &str| {
        format!(
            "{decoy}#[cfg(a)]\nfn main() {{\n{body}}}\n#[cfg(not(a))]\nfn main() {{\n{body}}}\n"
        )
    };
    let p = library(&format!(
        "/// See include_bundle!.\npub fn a() {{}}\n\n{tests}"
    ))
    .file("src/unused.rs", "gpu_bundle::include_bundle!();")
    .file("build.rs", &mains(""));
    p.gpu("init --arch sm_80").ok().lacks("warning");
    assert_eq!(
        p.read("build.rs"),
        mains("    cargo_gpu_build::build_script();\n")
    );
    let root = p.read("src/lib.rs");
    assert!(
        root.contains("pub mod gpu {") && root.ends_with(&format!("pub mod kernels;\n\n{tests}")),
        "{root}"
    );
}

#[test]
fn what_a_crate_has_in_other_modules_is_not_added_again() {
    let (root, script) = (
        "mod a;\n",
        "#[path = \"build/gpu.rs\"]\nmod gpu;\nfn main() { gpu::go() }\n",
    );
    let p = library(root)
        .file("src/a.rs", "mod b { mod c; }")
        .file("src/a/b/c/mod.rs", "gpu_bundle::include_bundle!();")
        .file("build.rs", script)
        .file(
            "build/gpu.rs",
            "pub fn go() { cargo_gpu_build::build_script() }",
        );
    p.gpu("init --arch sm_80").ok();
    assert_eq!([p.read("src/lib.rs"), p.read("build.rs")], [root, script]);
}

#[test]
fn a_crate_that_cannot_be_set_up_is_left_as_it_was() {
    let programs = library("")
        .file("src/bin/a.rs", "")
        .file("src/bin/b.rs", "");
    std::fs::remove_file(programs.root.join("src/lib.rs")).unwrap();
    let custom = "fn main() { cargo_gpu_build::Build::new().run(); }";
    for (p, reason) in [
        (
            library("").file("build.rs", "include!(\"b.rs\");"),
            "where `main` starts",
        ),
        (library("\nfn () {}"), "lib.rs:2:4"),
        (library("").file("kernels", "mine"), "kernels is in the way"),
        (
            library("").file("build.rs", custom),
            "does more with cargo-gpu-build",
        ),
        (programs, "which of the package's crates"),
    ] {
        let before = files_in(&p.root);
        p.gpu("init --arch sm_80 --prebuilt")
            .fails(2, reason)
            .says("help:")
            .lacks("set up");
        assert!(files_in(&p.root) == before, "{reason}");
    }
}

#[test]
fn a_members_patches_go_to_its_workspace() {
    let p = library("").file("../Cargo.toml", "[workspace]\nmembers = ['library']\n");
    let version = env!("CARGO_PKG_VERSION");
    for name in ["tool", "gpu-bundle", "gpu-prebuilt"] {
        p.write(&format!("../unpacked/{name}-{version}/Cargo.toml"), "");
    }
    p.gpu(&format!(
        "init --arch sm_80 --path ../unpacked/tool-{version}"
    ))
    .ok()
    .lacks("warning");
    assert!(
        p.read("../Cargo.toml")
            .contains("[patch.crates-io]\ngpu-bundle")
    );
}

#[test]
fn every_commands_help_has_an_example_and_completions_know_them_all() {
    let p = Project::new("nothing");
    let help = p.gpu("--help").ok().says("Example:").stdout;
    let commands = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let commands: Vec<&str> = commands
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.len() >= 14);
    let completions = p.gpu("completions fish").ok().stdout;
    for command in commands {
        p.gpu(&format!("{command} --help")).ok().says("Example:");
        assert!(completions.contains(&format!("\"{command}\"")), "{command}");
    }
    p.write("completions.bash", p.gpu("completions bash").ok().stdout);
    p.exec("bash", &["-n", "completions.bash"]).ok();
    p.gpu("tragets").exits(2).says("targets");
}

#[test]
fn compile_commands_let_clang_understand_a_kernel_and_keep_other_entries() {
    let p = simple("archs = 'gfx1100'\ninclude = 'include'\ndefines.PAIR = '1, 2'")
        .file(
            "include/v.h",
            "#include <hip/hip_runtime.h>\nconstexpr int both[] = {PAIR};",
        )
        .file(
            "kernels/k.cu",
            &format!("#include <v.h>\n{}", kernel("threadIdx.x + both[1]")),
        )
        .with_all_headers();
    let mine = serde_json::json!([
        {"file": "/other.c", "command": "cc"},
        {"file": p.root.join("kernels/k.cu"), "arguments": ["hipcc", "-c", "kernels/k.cu"]},
    ]);
    p.write("build/commands.json", mine.to_string());
    symlink("build/commands.json", p.root.join("compile_commands.json")).unwrap();
    p.gpu("compile-commands").ok();
    p.gpu("compile-commands").ok();
    let entries: Vec<Value> = serde_json::from_str(&p.read("build/commands.json")).unwrap();
    assert_eq!(entries[1..], mine.as_array().unwrap()[..]);
    let words: Vec<&str> = entries[0]["arguments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap())
        .collect();
    // A newer clangd does not define it.
    let defines_wave_size = words
        .iter()
        .any(|word| word.starts_with("-D__AMDGCN_WAVEFRONT_SIZE="));
    assert!(defines_wave_size, "{words:?}");
    // As clangd is, this clang is run without its configuration file.
    p.exec(words[0], &[&["--no-default-config"], &words[1..]].concat())
        .ok();
}
