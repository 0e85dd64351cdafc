//! The subcommand and a build script, when they are of different releases or one of them stops.

use std::process::Stdio;

use crate::support::{Project, TOOL, files_in, kernel, project, simple, workspace};

fn warning_kernel() -> Project {
    project("archs = 'gfx90a'")
        .file(
            "kernels/k.cu",
            &format!("#warning careful\n{}", kernel("1")),
        )
        .with_listing()
}

#[test]
fn under_a_subcommand_of_another_format_a_script_reports_through_cargo() {
    let p = warning_kernel();
    let folder = p.at("events").root;
    // This is how the first release offers its folder.
    p.with(
        "__GPU_BUILD_HANDOVER",
        format!("0.1.0:{}", folder.display()),
    )
    .cargo("build")
    .ok()
    .says("careful");
    assert!(files_in(&folder).is_empty());
}

const HANGS: &str = "echo $$ >$home/pid; exec sleep 900";

fn start_and_await_a_compiler(p: &Project) -> std::process::Child {
    let tool = p.command(TOOL, &[]).stderr(Stdio::null()).spawn().unwrap();
    p.wait_for_line("../pid");
    tool
}

#[test]
fn a_script_stops_its_compilers_when_the_subcommand_is_killed() {
    let p = simple("archs = 'gfx90a'")
        .with_listing()
        .faulty_clang(HANGS);
    let mut tool = start_and_await_a_compiler(&p);
    tool.kill().unwrap();
    tool.wait().unwrap();
    p.wait_for_the_end_of("../pid");
}

#[test]
fn an_interrupt_signals_no_script_by_its_process_id() {
    // This script lives on after its call, as a process would that had been given its ID.
    let script = r#"fn main() {
        cargo_gpu_build::build_script();
        let home = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        std::fs::write(home.join("pid"), format!("{}\n", std::process::id())).unwrap();
        while !home.join("go").exists() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        std::fs::write(home.join("survived"), "").unwrap();
    }"#;
    let p = workspace(&["a"]).file("a/kernels/k.cu", &kernel("1"));
    p.member("a", "archs = 'gfx90a'");
    p.write("a/build.rs", script);
    let mut tool = start_and_await_a_compiler(&p);
    p.run("sh", &format!("-c 'kill {}'", tool.id())).ok();
    assert_eq!(tool.wait().unwrap().code(), Some(130));
    p.write("../go", "");
    p.wait_for_the_end_of("../pid");
    assert!(p.home.join("survived").exists());
}
