//! `check`, `clippy` and `doc`, and kernels' messages as cargo's JSON.

use crate::support::launcher::library;
use crate::support::{kernel, project, simple, workspace};

const BROKEN: &str = "// é\n__global__ void k(int *out) {\n    *out = missing;\n}\n";

#[test]
fn one_target_is_checked_for_each_vendor_and_each_set_of_rules() {
    let p = simple(
        "archs = 'gfx90a gfx1100 sm_80 sm_86 sm_90'\nrule = [{ targets = '<sm_90', defines.OLD = true }]",
    );
    let run = p.gpu("check --kernels-only").ok().lacks("Compiled");
    assert_eq!(run.count("Checked kernels/k.cu"), 3);
    run.says("[check gfx1100]")
        .says("[check sm_86]")
        .says("[check sm_90]");
    p.gpu("check --kernels-only").ok().lacks("Checked");
}

#[test]
fn a_librarys_sources_are_checked() {
    for target in ["gfx90a", "sm_80"] {
        let p = library(target, "");
        p.gpu("check --kernels-only").ok().says("Checked host/l.cu");
        p.file("host/bad.cu", BROKEN)
            .gpu("check --kernels-only")
            .exits(101)
            .says("missing");
    }
}

#[test]
fn an_error_is_cargos_json_with_a_span() {
    for (target, columns) in [("gfx90a", [12, 19]), ("sm_80", [5, 20])] {
        let p = project(&format!("archs = '{target}'")).file("kernels/k.cu", BROKEN);
        let lines = p
            .gpu("check --kernels-only --message-format json")
            .exits(101)
            .json("compiler-message");
        let parsed: cargo_metadata::CompilerMessage =
            serde_json::from_value(lines[0].clone()).unwrap();
        assert!(parsed.message.message.contains("missing"));
        let span = &parsed.message.spans[0];
        assert_eq!(
            p.root.join("kernels/k.cu").to_str().unwrap(),
            span.file_name
        );
        assert_eq!(
            [span.line_start, span.column_start, span.column_end],
            [3, columns[0], columns[1]]
        );
        assert!(BROKEN[span.byte_start as usize..span.byte_end as usize].contains("missing"));
        // These are what rust-analyzer shows.
        assert!(parsed.message.spans[1].is_primary);
        assert!(parsed.message.spans[1].file_name.ends_with("Cargo.toml"));
        assert_eq!(&parsed.message.children[0].spans[0], span);
    }
}

#[test]
fn the_link_of_an_error_in_a_header_names_the_header() {
    let p = project("archs = 'sm_80'")
        .file("kernels/k.cu", "#include \"v.h\"\n")
        .file("kernels/v.h", BROKEN);
    let lines = p
        .gpu("check --kernels-only --message-format json")
        .exits(101)
        .json("compiler-message");
    assert_eq!(
        lines[0]["message"]["children"][0]["message"],
        "in kernels/v.h"
    );
}

#[test]
fn a_warning_follows_its_line_when_only_comments_move_it() {
    let source = "__global__ void k() { 1 == 2; }\n";
    let p = project("archs = 'gfx90a'").file("kernels/k.cu", source);
    p.gpu("check --kernels-only").ok().says("kernels/k.cu:1:");
    p.write("kernels/k.cu", format!("// moved\n{source}"));
    p.gpu("check --kernels-only").ok().says("kernels/k.cu:2:");
}

#[test]
fn a_path_in_a_message_leads_to_its_file_from_the_workspace() {
    let p = workspace(&["a"]);
    p.member("a", "archs = 'gfx90a'");
    p.write("a/kernels/k.cu", BROKEN);
    p.build("").exits(101).says("\na/kernels/k.cu:3:12: error");
}

#[test]
fn with_cargo_both_sides_are_checked_and_the_next_build_is_fresh() {
    let p = simple("archs = 'sm_80'")
        .with_program(r#"#[cfg(not(gpu_target = "sm_80"))] compile_error!("no cfg");"#);
    p.gpu("").ok();
    for command in ["check", "clippy -- -W clippy::all", "doc --no-deps"] {
        p.gpu(command).ok().lacks("Compiled kernels");
    }
    assert!(p.target_dir().join("doc").join(&p.name).exists());
    p.gpu("").ok().lacks(&format!("Compiling {}", p.name));

    p.write("kernels/k.cu", BROKEN);
    p.write(
        "src/main.rs",
        p.read("src/main.rs") + "const WRONG: u8 = \"\";",
    );
    for _ in 0..2 {
        let lines = p
            .gpu("check --message-format json")
            .exits(101)
            .json("compiler-message");
        let errors = lines.iter().filter(|line| {
            line["message"]["spans"][0].is_object() && line["message"]["level"] == "error"
        });
        assert_eq!(errors.count(), 2);
    }
    p.write("kernels/k.cu", kernel("2"));
    p.gpu("check")
        .exits(101)
        .says("Checked kernels/k.cu")
        .lacks("missing");
}
