//! Failures and edits that fall between a job's stages.

use crate::support::{Project, compilers, kernel, project, simple};

/// Puts a script in front of the tests' compiler. `hook` runs first, in the package's folder.
fn with_hook(p: Project, variable: &str, hook: &str) -> Project {
    let real = match variable {
        "NVCC" => compilers::nvcc(),
        _ => compilers::clang(),
    };
    let script = p.script("hooked/compiler", &format!("{hook}\nexec {real:?} \"$@\""));
    p.env(variable, script)
}

#[test]
fn a_file_that_a_flag_names_is_keyed_as_it_was_compiled_after_an_edit_during_the_scan() {
    let manifest = "archs = 'gfx90a'\nflags = ['-fsanitize-ignorelist=list.txt']";
    let edit = r#"case " $* " in *" -E "*k.cu*|*k.cu*" -E "*)
        if [ -e edit ]; then rm edit; echo fun:two >list.txt; fi;; esac"#;
    let p = with_hook(simple(manifest), "HIPCC", edit)
        .file("list.txt", "fun:one\n")
        .file("edit", "");
    p.build("").compiles(&["kernels/k.cu [gfx90a]"]);
    assert_eq!(p.read("list.txt"), "fun:two\n");
    p.build("").ok().lacks("Building");
    p.write("list.txt", "fun:one\n");
    p.build("").compiles(&["kernels/k.cu [gfx90a]"]);
}

#[test]
fn a_passing_failure_does_not_give_a_follower_its_own_ptx() {
    let fail = r#"case " $* " in *" -arch=sm_86 "*kernel.ptx*)
        if [ -e fail ]; then rm fail; echo 'the server is gone'; exit 1; fi;; esac"#;
    let p = project("archs = 'sm_80 sm_86'\ncuda.share-ptx = true");
    let p = with_hook(p, "NVCC", fail)
        .file("kernels/k.cu", &kernel("1"))
        .file("fail", "");
    p.build("").exits(101).says("the server is gone");
    p.build("").ok().says("it shares the PTX of sm_80");
}

#[test]
fn a_crash_while_host_texts_are_compared_is_not_blamed_on_a_rule() {
    let manifest = "archs = 'sm_80 sm_86'\nsources = []\nlibrary.l.sources = 'kernels/k.cu'\n\
                    rule = [{ targets = 'sm_86', defines = { UNUSED = 1 } }]";
    let crash = r#"case "$*" in *-U__CUDA_ARCH__*) kill -SEGV $$;; esac"#;
    let p = with_hook(simple(manifest), "NVCC", crash);
    p.build("").exits(101).says("host text").lacks("disagree");
}
