//! The manual's examples are run.
//!
//! A `toml` block with `[package.metadata.gpu]` must plan. In a `console` block, each `$` line is
//! run in a crate with the page's last such manifest, and must print the lines below it, where
//! `...` stands for any others.

use crate::support::{Project, REPOSITORY, TOOL, kernel, project, tools};

const PACKAGE: &str = "[package]\nname = 'demo'\nversion = '0.1.0'\nedition = '2024'\n";

const TUTORIAL: &str = "docs/tutorial.md";

fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(format!("{REPOSITORY}/{page}")).unwrap();
    let fenced = text
        .split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap());
    fenced
        .map(|(language, body)| (language.to_owned(), body.to_owned()))
        .collect()
}

fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(format!("{REPOSITORY}/docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.filter(|page| page.ends_with(".md"))
        .chain(["README.md".to_owned()])
        .collect()
}

fn example_crate() -> Project {
    let p = project("")
        .file(
            "Cargo.toml",
            &format!("{PACKAGE}metadata.gpu.archs = 'gfx90a sm_80'"),
        )
        .env("DEP_CUTLASS_INCLUDE", "include");
    for file in [
        "include/common.h",
        "kernels/saxpy.cu",
        "kernels/wmma.cu",
        "host/launch.cu",
        "host/fp8.cu",
        "host/no_fp8.cu",
    ] {
        p.write(file, kernel("1"));
    }
    std::os::unix::fs::symlink(TOOL, p.home.join("bin/cargo-gpu-build")).unwrap();
    p
}

/// Whether `printed` is `shown`, in which a line `...` stands for any others.
fn matches(shown: &[String], printed: &[String]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((line, rest)) if line == "..." => {
            (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..]))
        }
        Some((line, rest)) => printed.first() == Some(line) && matches(rest, &printed[1..]),
    }
}

/// Each line with single spaces, and without the times and sizes that vary from run to run.
fn normalized(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut words: Vec<&str> = line.split_whitespace().collect();
        match words.first() {
            Some(&"Compiled") => {
                words.truncate(words.iter().rposition(|word| *word == "in").unwrap())
            }
            Some(&"Bundled") => words.truncate(words.len() - 2),
            _ => {}
        }
        lines.push(words.join(" "));
    }
    lines
}

#[track_caller]
fn run_session(p: &Project, session: &str) {
    let (command, shown) = session.split_once('\n').unwrap_or((session, ""));
    let run = p.exec("sh", &["-c", &format!("{command} 2>&1")]);
    assert_eq!(
        run.status != Some(0),
        shown.contains("error: "),
        "{command}\n{}",
        run.stdout
    );
    assert!(
        matches(&normalized(shown), &normalized(&run.stdout)),
        "{command}\n{}",
        run.stdout
    );
}

#[test]
fn manifests_plan_and_commands_print_what_is_shown() {
    let mut examples = 0;
    for page in pages() {
        let p = example_crate();
        for (language, body) in blocks(&page) {
            if language == "toml" && body.contains("[package.metadata.gpu") {
                p.write("Cargo.toml", format!("{PACKAGE}{body}"));
                if body.contains("kernels/sort.hip") {
                    p.write("kernels/sort.hip", kernel("1"));
                }
                p.gpu("--dry-run").ok();
                examples += 1;
            } else if language == "console" {
                for session in format!("\n{body}").split("\n$ ").skip(1) {
                    run_session(&p, session);
                    examples += 1;
                }
            }
        }
    }
    assert!(examples >= 15, "{examples}");
}

#[test]
fn rust_examples_compile_and_run() {
    let programs = pages()
        .into_iter()
        .filter(|page| page != TUTORIAL)
        .flat_map(|page| blocks(&page))
        .filter(|(language, body)| language == "rust" && body.contains("include_bundle!"));
    let p = project("archs = 'gfx90a'\nbindings = 'src/kernels.rs'")
        .file(
            "kernels/saxpy.cu",
            include_str!("../../src/cli/commands/init/sample/saxpy.cu"),
        )
        .file(
            "kernels/portable.h",
            include_str!("../../src/cli/commands/init/sample/portable.h"),
        )
        .with_program("")
        .with_all_headers()
        .with_amd_gpus(&tools::installed("rocm/usr/include"), ["gfx90a", "gfx90a"]);
    p.gpu("bindings").ok();
    let ran = programs.map(|(_, program)| {
        p.clone()
            .file("src/main.rs", &program)
            .cargo("run")
            .ok()
            .lacks("warning")
    });
    assert!(ran.count() > 0);
}

#[test]
fn the_tutorial_ends_in_a_checked_result_with_no_gpu_and_on_pretend_ones() {
    let outside = Project::new("outside").with_cargo().with_all_headers();
    std::os::unix::fs::symlink(TOOL, outside.home.join("bin/cargo-gpu-build")).unwrap();
    let mut p = outside;
    let mut printed = String::new();
    for (language, body) in blocks(TUTORIAL) {
        if language == "text" {
            assert_eq!(printed.trim_end(), body);
            continue;
        }
        if language != "sh" {
            let file = if language == "rust" {
                "src/main.rs"
            } else {
                "kernels/square.cu"
            };
            p.write(file, body);
            continue;
        }
        for line in body.lines() {
            match line.strip_prefix("cd ") {
                Some(folder) => p = p.at(&format!("outside/{folder}")).with_cargo(),
                None => printed = p.exec("sh", &["-c", line]).ok().lacks("warning").stdout,
            }
        }
    }
    assert!(printed.contains("emulated sm_80 agrees with the CPU"));
    let headers = tools::installed("rocm/usr/include");
    let p = p
        .with_amd_gpus(&headers, ["gfx90a", "gfx90a"])
        .with_nvidia_gpu();
    assert_eq!(
        p.exec(p.target_dir().join("debug/squares"), &[])
            .ok()
            .count("agrees with the CPU"),
        3
    );
    the_guide_to_testing_finds_its_bug(&p);
}

/// `docs/testing.md` goes on in the tutorial's crate.
fn the_guide_to_testing_finds_its_bug(p: &Project) {
    let guide = blocks("docs/testing.md");
    let block = |language: &str| &guide.iter().find(|(each, _)| each == language).unwrap().1;
    let (program, kernel) = (p.read("src/main.rs"), p.read("kernels/square.cu"));
    let test = block("rust,ignore");
    p.write("src/main.rs", format!("{program}\n{test}"));
    let overrun = kernel.replace("i < count", "i <= count");
    p.write("kernels/square.cu", overrun);
    let run = p.gpu("test --emulate gfx90a").exits(101);
    assert!(run.stderr.contains(block("text")), "{}", run.stderr);
}

/// The fragments that lead to a page's headings, as GitHub spells them.
fn anchors(text: &str) -> Vec<String> {
    let prose = text.split("\n```").step_by(2).flat_map(str::lines);
    let headings = prose.filter_map(|line| line.strip_prefix('#'));
    headings
        .map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase();
            let kept = words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            kept.replace(' ', "-")
        })
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut links = 0;
    let mut broken = Vec::new();
    let others = ["CONTRIBUTING.md", "CHANGELOG.md"].map(str::to_owned);
    for page in pages().into_iter().chain(others) {
        let path = std::path::Path::new(REPOSITORY).join(&page);
        let text = std::fs::read_to_string(&path).unwrap();
        let prose = text.split("\n```").step_by(2);
        for rest in prose.flat_map(|part| part.split("](").skip(1)) {
            let link = rest.split(')').next().unwrap();
            if link.starts_with("https://") {
                continue;
            }
            links += 1;
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let linked = match file {
                "" => path.clone(),
                _ => path.with_file_name(file),
            };
            let has_anchor = |text: String| anchors(&text).iter().any(|each| each == anchor);
            let leads_there = match anchor {
                "" => linked.exists(),
                _ => std::fs::read_to_string(linked).is_ok_and(has_anchor),
            };
            if !leads_there {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(links > 100, "{links}");
}

#[test]
fn the_references_name_every_option() {
    let p = Project::new("nothing");
    let reference = std::fs::read_to_string(format!("{REPOSITORY}/docs/command-line.md")).unwrap();
    let words: Vec<&str> = reference.split([' ', '`']).collect();
    for command in [
        "build", "test", "init", "bindings", "targets", "coverage", "prebuild", "dist", "inspect",
        "asm",
    ] {
        let help = p.gpu(&format!("{command} -h")).stdout;
        for option in help
            .split("Example:")
            .next()
            .unwrap()
            .split([' ', '\n', ',', '.', ':', ']'])
            .filter(|word| word.starts_with("--") && word.len() > 2)
        {
            assert!(words.contains(&option), "{option}");
        }
    }
    let keys = project("nonsense = 1").gpu("targets").stderr;
    let reference = std::fs::read_to_string(format!("{REPOSITORY}/docs/manifest.md")).unwrap();
    for key in keys
        .split("the keys are ")
        .nth(1)
        .unwrap()
        .trim()
        .split(", ")
    {
        assert!(reference.contains(&format!("`{key}`")), "{key}");
    }
}
