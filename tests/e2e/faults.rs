//! Compilers that misbehave in ways that a real one will not on demand.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::support::{Project, TOOL, files_in, kernel, project, simple, wait_for};

fn with_fault(body: &str) -> Project {
    simple("archs = ['gfx90a']").faulty_clang(body)
}

#[test]
fn a_compiler_that_crashes_floods_or_writes_nothing_gets_a_clear_message() {
    with_fault("kill -SEGV $$")
        .build("")
        .fails(101, "crashed")
        .says("SIGSEGV");
    with_fault("yes flood")
        .build("")
        .fails(101, "printing more than 64.0 MiB");
    with_fault("exit 0")
        .build("")
        .fails(101, "reported success but wrote no output");
    with_fault("echo junk >\"$out\"")
        .build("")
        .fails(101, "not an AMD code object");
}

#[test]
fn a_compiler_that_hangs_is_stopped() {
    let p = with_fault("[ -e $home/well ] || sleep 600; real \"$@\"").file("../well", "");
    p.build("").ok();
    p.write("kernels/k.cu", kernel("2"));
    std::fs::remove_file(p.home.join("well")).unwrap();
    p.with("GPU_BUILD_TIMEOUT", "5")
        .build("")
        .fails(101, "did not finish within 5 s")
        .says("GPU_BUILD_TIMEOUT");
}

#[test]
fn only_a_bare_code_object_of_the_right_target_is_accepted() {
    let plain = "real -x hip -c --cuda-device-only kernels/k.cu -o \"$out\"";
    for (flags, expected) in [
        ("--offload-arch=gfx90a", "it is an offload bundle"),
        (
            "--offload-arch=gfx90a --offload-compress",
            "it is an offload bundle",
        ),
        (
            "--offload-arch=gfx906 --no-gpu-bundle-output",
            "asked for gfx90a and wrote code for gfx906",
        ),
        (
            "--offload-arch=gfx90a:xnack+ --no-gpu-bundle-output",
            "wrote code for gfx90a:xnack+",
        ),
    ] {
        let p = with_fault(&format!("{plain} {flags}"));
        p.build("").fails(101, expected);
        assert!(!p.root.join("target/gpu/debug").exists());
    }
}

#[test]
fn an_image_that_a_wrapper_returns_without_its_kernels_is_refused_and_not_cached() {
    let source = format!("#ifndef LOST\n{}\n#endif\n", kernel("1"));
    let hides_the_kernel = ("wrapper", "exec \"$@\" -DLOST");
    // sccache is given cicc and ptxas, which read no macros.
    let cuts_the_ptx = ("sccache", r#""$@" && sed -i '/[.]entry/,$d' kernel.ptx"#);
    let library = "\nlibrary.l = { sources = 'kernels/k.cu', runtime = 'none' }";
    for (target, library, (name, fault)) in [
        ("gfx90a", "", hides_the_kernel),
        ("sm_80", "", hides_the_kernel),
        ("compute_80", "", cuts_the_ptx),
        ("sm_80", library, hides_the_kernel),
    ] {
        let p = project(&format!("archs = '{target}'{library}")).file("kernels/k.cu", &source);
        let wrapped = p.with("GPU_BUILD_WRAPPER", p.script(name, fault));
        wrapped
            .build("")
            .fails(101, "returned an image without the source's kernels")
            .says(&format!("kernels/k.cu for {target}"));

        // The commands have the same keys as before, so a cached image would be taken.
        p.script(name, "exec \"$@\"");
        wrapped.build("").ok().lacks("no kernel");
        if library.is_empty() {
            assert_eq!(p.entry_points("k", target), ["k"]);
        }
    }
}

#[test]
fn a_source_with_no_kernel_builds_through_a_wrapper() {
    project("archs = 'gfx90a sm_80'")
        .file("kernels/k.cu", "")
        .env("GPU_BUILD_WRAPPER", "env")
        .build("")
        .says("`k` has no kernel for gfx90a")
        .says("`k` has no kernel for sm_80");
}

#[test]
fn a_step_that_fails_on_a_worker_runs_on_this_machine() {
    let p = simple("archs = 'compute_80'");
    let fault = "echo 'sccache: Job failed on server 127.0.0.1:1:'; echo disk full; exit 1";
    let p = p.with("GPU_BUILD_WRAPPER", p.script("sccache", fault));
    p.build("")
        .says("the build farm could not compile kernels/k.cu [compute_80]")
        .says("disk full");
    assert_eq!(p.entry_points("k", "compute_80"), ["k"]);
    p.build("").lacks("farm");

    p.write("kernels/k.cu", kernel("missing"));
    p.build("").fails(101, "\"missing\"").lacks("disk full");
}

/// Signals the tool's group, as a terminal does, or the tool alone.
fn interrupt(p: &Project, args: &[&str], signal: &str, group: bool) {
    std::fs::remove_file(p.home.join("pid")).ok();
    let mut command = p.command(TOOL, args);
    // A shell starts its background jobs with SIGINT ignored, and the tool would keep it so.
    let heed_interrupts = || {
        // SAFETY: it takes plain numbers.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        Ok(())
    };
    // SAFETY: `signal` may be called between fork and exec.
    let mut tool = unsafe { command.pre_exec(heed_interrupts) }
        .process_group(0)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    p.wait_for_line("../pid");
    p.exec(
        "sh",
        &[
            "-c",
            &format!(
                "kill -{signal} {}{}",
                if group { "-" } else { "" },
                tool.id()
            ),
        ],
    )
    .ok();
    assert_eq!(tool.wait().unwrap().code(), Some(130));
    p.wait_for_the_end_of("../pid");
    let scratch = format!("{}/tmp/gpu-build-scratch-*", p.home.display());
    wait_for(|| glob::glob(&scratch).unwrap().next().is_none());
    assert!(
        files_in(&p.home.join("cache"))
            .keys()
            .all(|name| !name.ends_with(".tmp"))
    );
}

#[test]
fn ctrl_c_ends_every_compiler_and_leaves_no_temporary_file() {
    let p = with_fault("touch \"$TMPDIR/junk\"; sleep 900 & echo $! >$home/pid; wait");
    interrupt(&p, &["--kernels-only"], "INT", true);
    interrupt(&p, &["--kernels-only"], "TERM", false);
    let p = p.with_listing();
    interrupt(&p, &[], "INT", true);
    interrupt(&p, &[], "TERM", false);
}

/// Starts a build in a process group of its own, and waits until its compiler has a child.
fn start_hanging() -> (Project, std::process::Child) {
    let p = with_fault("sleep 900 & echo $! >$home/pid; wait");
    let mut command = p.command(TOOL, &["--kernels-only"]);
    let tool = command
        .process_group(0)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    p.wait_for_line("../pid");
    (p, tool)
}

#[test]
fn no_compiler_outlives_a_tool_that_is_killed() {
    let (p, mut tool) = start_hanging();
    p.run("sh", &format!("-c 'kill -KILL -{}'", tool.id())).ok();
    tool.wait().unwrap();
    p.wait_for_the_end_of("../pid");
}

#[test]
fn ctrl_z_pauses_the_compilers_until_the_tool_is_continued() {
    let (p, mut tool) = start_hanging();
    let stat = format!("/proc/{}/stat", p.read("../pid").trim());
    for (signal, state) in [("TSTP", ") T "), ("CONT", ") S ")] {
        p.run("sh", &format!("-c 'kill -{signal} -{}'", tool.id()))
            .ok();
        for stat in [&stat, &format!("/proc/{}/stat", tool.id())] {
            wait_for(|| std::fs::read_to_string(stat).unwrap().contains(state));
        }
    }
    tool.kill().unwrap();
    tool.wait().unwrap();
}

#[test]
fn ctrl_c_ends_work_that_never_looks_for_it() {
    let p = simple("archs = 'gfx90a'");
    p.build("").ok();
    // The tool waits for this lock before it writes its results.
    let lock = std::fs::File::open(p.result(&format!("../.{}.lock", p.name))).unwrap();
    lock.lock().unwrap();
    let mut tool = p.command(TOOL, &["--kernels-only", "-q"]).spawn().unwrap();
    let waiter = format!("-> FLOCK ADVISORY WRITE {} ", tool.id());
    wait_for(|| p.run("cat", "/proc/locks").count(&waiter) > 0);
    p.run("sh", &format!("-c 'kill {}'", tool.id())).ok();
    assert_eq!(tool.wait().unwrap().code(), Some(130));
}

#[test]
fn results_that_cannot_be_written_are_an_error() {
    let p = Project::new("nothing");
    for format in ["human", "json"] {
        p.run(
            "sh",
            &format!("-c '{TOOL} targets --arch sm_80 --message-format {format} >/dev/full'"),
        )
        .fails(2, "cannot write to stdout");
    }
}
