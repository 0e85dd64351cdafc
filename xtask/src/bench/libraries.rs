//! A library corpus against CMake with Ninja and the `cc` crate.

use std::time::Duration;

use anyhow::Result;
use duct::cmd;

use super::{Bench, compare, time_command};
use crate::corpus::{Checkout, Corpus};
use crate::fresh_folder;
use crate::run::{cores, quietly};
use crate::toolchains::{Toolchain, link};

pub fn run(bench: &Bench, corpus: &'static Corpus, targets: &'static [&'static str]) -> Result<()> {
    let checkout = corpus.check_out(&bench.work.join("checkout"), targets, false)?;
    let cache = bench.work.join("cache");
    checkout.write_manifest(true, "")?;
    let cmake = cmake(bench, &checkout)?;
    let cold = time_command(&checkout.gpu_build(&bench.tool, &cache, &["--kernels-only"])?)?;
    compare("cold, against CMake with Ninja", cold, cmake);
    compare(
        "cold, against the cc crate",
        cold,
        cc_crate(bench, &checkout)?,
    );
    if corpus.is_hip {
        let more = format!("{},gfx942", targets.join(","));
        let output = quietly(&checkout.gpu_build(
            &bench.tool,
            &cache,
            &["--kernels-only", "--arch", &more],
        )?)?;
        let compiled: Vec<&str> = output
            .lines()
            .filter(|line| line.trim_start().starts_with("Compiled"))
            .collect();
        let of_new = compiled
            .iter()
            .filter(|line| line.contains("[gfx942]"))
            .count();
        println!(
            "  adding a target compiles {} jobs, {of_new} of them for that target, for {} sources",
            compiled.len(),
            checkout.sources.len()
        );
    }
    Ok(())
}

/// Sources with the same targets, each group with those targets.
fn groups(checkout: &Checkout) -> Vec<(Vec<&'static str>, Vec<&String>)> {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for source in &checkout.sources {
        groups
            .entry(checkout.targets_of(source))
            .or_default()
            .push(source);
    }
    groups.into_iter().collect()
}

/// Configuring is not counted.
fn cmake(bench: &Bench, checkout: &Checkout) -> Result<Duration> {
    let language = if checkout.corpus.is_hip {
        "HIP"
    } else {
        "CUDA"
    };
    let mut project = format!(
        "project(corpus {language})\nset(CMAKE_POSITION_INDEPENDENT_CODE ON)\nadd_compile_options({})\n",
        checkout.flags().join(" ")
    );
    for (number, (targets, sources)) in groups(checkout).into_iter().enumerate() {
        let targets: Vec<String> = targets
            .iter()
            .map(|target| {
                target
                    .strip_prefix("sm_")
                    .map_or((*target).to_owned(), |number| format!("{number}-real"))
            })
            .collect();
        project += &format!(
            "add_library(part{number} STATIC {})\n",
            sources.into_iter().cloned().collect::<Vec<_>>().join(" ")
        );
        project += &format!(
            "set_property(TARGET part{number} PROPERTY {language}_ARCHITECTURES {})\n",
            targets.join(" ")
        );
    }
    let nvcc = checkout.toolchain.compiler()?;
    let options = if checkout.corpus.is_hip {
        hip_options(bench)?
    } else {
        vec![
            format!("CUDA_COMPILER={}", nvcc.display()),
            format!("CUDA_FLAGS=-L{}", nvcc.with_file_name("../lib").display()),
        ]
    };
    let options: Vec<String> = options
        .iter()
        .map(|option| format!("-DCMAKE_{option}"))
        .collect();
    time_command(&bench.cmake(&checkout.root, &project, &options)?)
}

/// CMake takes clang and not hipcc, and must be told about a ROCm that lives in a root file system
/// of its own.
fn hip_options(bench: &Bench) -> Result<Vec<String>> {
    let prefix = Toolchain::Rocm.install()?;
    let sysroot = fresh_folder(&bench.work.join("sysroot"))?;
    for (target, name) in [
        ("usr", "usr"),
        ("usr/lib", "lib"),
        ("usr/include", "include"),
        ("usr/lib/x86_64-linux-gnu", "lib64"),
    ] {
        link(&prefix.join(target), &sysroot.join(name))?;
    }
    let usr = prefix.join("usr").display().to_string();
    let llvm = prefix
        .join("llvm/bin")
        .canonicalize()?
        .display()
        .to_string();
    Ok(vec![
        format!("HIP_COMPILER={llvm}/clang++"),
        format!("HIP_COMPILER_ROCM_ROOT={usr}"),
        format!("HIP_COMPILER_ROCM_LIB={usr}/lib/x86_64-linux-gnu"),
        format!("HIP_IMPLICIT_INCLUDE_DIRECTORIES={usr}/include"),
        format!(
            "HIP_FLAGS=--sysroot={} --ld-path={llvm}/ld.lld -Qunused-arguments -idirafter {usr}/include",
            sysroot.display()
        ),
        format!("PREFIX_PATH={usr}"),
        "HIP_ARCHITECTURES=gfx90a".to_owned(),
        "HIP_PLATFORM=amd".to_owned(),
        "HIP_COMPILER_FORCED=1".to_owned(),
        "LIBRARY_ARCHITECTURE=x86_64-linux-gnu".to_owned(),
    ])
}

/// As a release build script runs it, with its `parallel` feature.
fn cc_crate(bench: &Bench, checkout: &Checkout) -> Result<Duration> {
    let compiler = checkout.toolchain.compiler()?;
    let setup = if checkout.corpus.is_hip {
        format!("cpp(true).compiler({compiler:?})")
    } else {
        "cuda(true).cudart(\"none\")".to_owned()
    };
    let mut main = String::new();
    for (number, (targets, sources)) in groups(checkout).into_iter().enumerate() {
        let flag = |target: &&str| {
            target
                .strip_prefix("sm_")
                .map_or(format!("--offload-arch={target}"), |n| {
                    format!("-gencode=arch=compute_{n},code=sm_{n}")
                })
        };
        let flags: Vec<String> = checkout
            .flags()
            .into_iter()
            .map(str::to_owned)
            .chain(targets.iter().map(flag))
            .collect();
        main += &format!(
            "cc::Build::new().{setup}.warnings(false).flags({flags:?}).files({sources:?}).compile(\"part{number}\");\n"
        );
    }
    let program = bench.peer_program(
        "with-cc",
        "cc = { version = \"1\", features = [\"parallel\"] }",
        &main,
    )?;
    let triple = "x86_64-unknown-linux-gnu";
    let variables = [
        ("TARGET", triple),
        ("HOST", triple),
        ("OPT_LEVEL", "3"),
        ("DEBUG", "false"),
        ("NUM_JOBS", &cores().to_string()),
    ];
    let mut command = cmd!(program)
        .dir(&checkout.root)
        .env("NVCC", compiler)
        .env("OUT_DIR", fresh_folder(&bench.work.join("out"))?);
    for (name, value) in variables {
        command = command.env(name, value);
    }
    time_command(&command)
}
