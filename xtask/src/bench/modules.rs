//! A module corpus against the compiler alone, CMake with Ninja, ccache, cudaforge and the vendor's
//! compression.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use duct::{Expression, cmd};

use super::{
    Bench, compare, compare_median, compare_with_cargo_metadata, cpu_time, time, time_and_memory,
    time_command,
};
use crate::corpus::{Checkout, Corpus, bindings};
use crate::fresh_folder;
use crate::run::{quietly, run_all};
use crate::toolchains::Toolchain;

/// Neither corpus has a header that every source includes, so each tool is made to include this
/// one.
const HEADER: &str = "common.h";

pub fn run(bench: &Bench, corpus: &'static Corpus, targets: &'static [&'static str]) -> Result<()> {
    let check_out = |name: &str| {
        let checkout = corpus.check_out(&bench.work.join(name), targets, false)?;
        checkout.write_manifest(false, &format!("force-include = [\"{HEADER}\"]\n"))?;
        fs_err::write(
            checkout.root.join(HEADER),
            "// Included by every source.\n#pragma once\n",
        )?;
        Ok::<_, anyhow::Error>(checkout)
    };
    let first = check_out("first")?;
    let second = check_out("second")?;
    let cache = bench.work.join("cache");
    let ours = |checkout: &Checkout| checkout.gpu_build(&bench.tool, &cache, &["--kernels-only"]);
    let ccache = bench.peers.join("ccache").display().to_string();
    let with_ccache = |command: Expression| {
        command
            .env("CCACHE_DIR", bench.work.join("ccache"))
            .env("CCACHE_NOHASHDIR", "1")
    };
    let plain = |checkout: &Checkout, launcher: Option<&String>| {
        let commands = checkout
            .plain_commands(&["-include", HEADER])?
            .into_iter()
            .map(|words| [Vec::from_iter(launcher.cloned()), words].concat());
        let commands = commands
            .map(|words| with_ccache(cmd(&words[0], &words[1..]).dir(&checkout.root)))
            .collect();
        time(|| run_all(commands))
    };

    // The HIP corpus is quick, and so both noisy and cheap to repeat.
    let mut rounds = Vec::new();
    let mut memory = 0.0_f64;
    for _ in 0..if corpus.is_hip { 3 } else { 1 } {
        fresh_folder(&cache)?;
        let alone = plain(&first, None)?;
        let (cold, peak) = time_and_memory(&ours(&first)?)?;
        rounds.push((cold, alone));
        memory = memory.max(peak);
    }
    let cold = compare_median("cold, against the compiler alone", rounds);
    if !corpus.is_hip {
        // cudaforge stops at PTX, so the same work is a list of PTX targets.
        let list = targets.join(",").replace("sm_", "compute_");
        let empty_cache = fresh_folder(&bench.work.join("ptx-cache"))?;
        let ptx = time_command(&check_out("ptx")?.gpu_build(
            &bench.tool,
            &empty_cache,
            &["--kernels-only", "--arch", &list],
        )?)?;
        let theirs = cudaforge(bench, &first)?;
        compare("cold PTX, against cudaforge's PTX", ptx, theirs);
        compare("cold machine code, against cudaforge's PTX", cold, theirs);
    }
    compare_with_cargo_metadata(&ours(&first)?, &first.root)?;

    plain(&first, Some(&ccache))?;
    compare(
        "second checkout, against ccache",
        time_command(&ours(&second)?)?,
        plain(&second, Some(&ccache))?,
    );

    // Ninja's first build comes from ccache, to save time. The one that is measured does not.
    let ninja = with_ccache(bench.cmake(&first.root, &cmake_project(&first, &ccache)?, &[])?);
    quietly(&ninja)?;
    fs_err::write(
        first.root.join(HEADER),
        "// Included by every source.\n// A new line.\n#pragma once\n",
    )?;
    let rebuild = time_command(&ninja.env("CCACHE_DISABLE", "1"))?;
    compare(
        "comment edited in the common header, against Ninja",
        time_command(&ours(&first)?)?,
        rebuild,
    );
    compare("cold, against Ninja's full rebuild", cold, rebuild);

    let (_, release_memory) = time_and_memory(&first.gpu_build(
        &bench.tool,
        &cache,
        &["--kernels-only", "--release"],
    )?)?;
    println!(
        "  the driver's peak memory: {memory:.0} MB cold, {release_memory:.0} MB compressing a release"
    );
    sizes(&first)
}

/// The two cold builds run at once. The one with bindings also writes them first.
pub fn bindings_cost(
    bench: &Bench,
    corpus: &'static Corpus,
    targets: &'static [&'static str],
) -> Result<()> {
    let with = corpus.check_out(&bench.work.join("with"), targets, false)?;
    let without = corpus.check_out(&bench.work.join("without"), targets, false)?;
    with.write_manifest(false, bindings::MANIFEST_KEY)?;
    without.write_manifest(false, "")?;
    let start = |checkout: &Checkout, command: &str| -> Result<duct::Handle> {
        let build = checkout.gpu_build(&bench.tool, &checkout.root.join("cache"), &[command])?;
        Ok(build.stderr_null().start()?)
    };
    let mut rounds = Vec::new();
    for _ in 0..if corpus.is_hip { 3 } else { 1 } {
        fresh_folder(&with.root.join("cache"))?;
        fresh_folder(&without.root.join("cache"))?;
        let plain = start(&without, "--kernels-only")?;
        let bound = cpu_time(|| {
            start(&with, "bindings")?.wait()?;
            start(&with, "--kernels-only")?.wait()?;
            Ok(())
        })?;
        rounds.push((bound, cpu_time(|| Ok(plain.wait()?))?));
    }
    compare_median("cold CPU time with bindings, against none", rounds);
    Ok(())
}

/// CMake's own HIP support misses edits to a header of device code, so the header is named as a
/// dependency.
fn cmake_project(checkout: &Checkout, launcher: &str) -> Result<String> {
    let mut project = "project(corpus NONE)\n".to_owned();
    let mut outputs = String::new();
    for words in checkout.plain_commands(&["-include", HEADER])? {
        let [.., source, _, output] = &words[..] else {
            continue;
        };
        let root = "${CMAKE_SOURCE_DIR}";
        let command: String = words.iter().map(|word| format!(" {word:?}")).collect();
        project += &format!(
            "add_custom_command(OUTPUT {root}/{output} COMMAND {launcher:?}{command} DEPENDS {source} {HEADER} WORKING_DIRECTORY {root} VERBATIM)\n"
        );
        outputs += &format!(" {root}/{output}");
    }
    Ok(project + &format!("add_custom_target(images ALL DEPENDS{outputs})\n"))
}

/// It takes one target, so it runs once for each. Its machine code needs a host pass, which this
/// corpus fails.
fn cudaforge(bench: &Bench, checkout: &Checkout) -> Result<Duration> {
    let sources = &checkout.sources;
    let flags = checkout.flags();
    let main = format!(
        "cudaforge::KernelBuilder::new().source_files({sources:?}).arg(\"-O3\").args({flags:?}).build_ptx().unwrap();"
    );
    let program = bench.peer_program("forge", "cudaforge = \"=0.1.6\"", &main)?;
    let nvcc = checkout.toolchain.compiler()?;
    let once = |target: &&str| {
        let command = cmd!(&program)
            .dir(&checkout.root)
            .env("NVCC", &nvcc)
            .env("OUT_DIR", fresh_folder(&bench.work.join(target))?);
        time_command(&command.env("CUDA_COMPUTE_CAP", target.trim_start_matches("sm_")))
    };
    checkout.targets.iter().map(once).sum()
}

/// The size of a source's images in the vendor's own container, at its best compression.
fn vendors_size(checkout: &Checkout, source: &str, results: &Path) -> Result<u64> {
    let image = |target: &str| Checkout::image(source, target);
    let mut args: Vec<String> = Vec::new();
    let program;
    if checkout.corpus.is_hip {
        program = Toolchain::Rocm
            .install()?
            .join("llvm/bin/clang-offload-bundler");
        let fixed = "-type=o -bundle-align=4096 -compress -output=../packed -input=/dev/null";
        args.extend(fixed.split(' ').map(str::to_owned));
        let mut ids = "-targets=host-x86_64-unknown-linux-gnu".to_owned();
        for target in checkout.targets {
            ids += &format!(",hipv4-amdgcn-amd-amdhsa--{target}");
            args.push(format!("-input={}", image(target)));
        }
        args.push(ids);
    } else {
        program = checkout.toolchain.compiler()?.with_file_name("fatbinary");
        let fixed = "-64 --compress-all --compress-mode=size --create=../packed";
        args.extend(fixed.split(' ').map(str::to_owned));
        for target in checkout.targets {
            let number = target.trim_start_matches("sm_");
            args.push(format!(
                "--image3=kind=elf,sm={number},file={}",
                image(target)
            ));
        }
    }
    quietly(&cmd(program, args).dir(results))?;
    Ok(fs_err::metadata(results.join("../packed"))?.len())
}

fn sizes(checkout: &Checkout) -> Result<()> {
    let results = checkout.root.join("target/gpu/release/corpus");
    let mut theirs = 0;
    for source in &checkout.sources {
        theirs += vendors_size(checkout, source, &results)?;
    }
    let bundle = results.join("corpus.gpub");
    let ours = fs_err::metadata(&bundle)?.len();
    ensure!(theirs > 0);
    println!(
        "  {:52} {:6.3}x  ({ours} against {theirs} bytes)",
        "release bundle, against the vendor's compression",
        ours as f64 / theirs as f64
    );
    let load_time = [
        "run",
        "--quiet",
        "--release",
        "-p",
        "gpu-bundle",
        "--example",
        "load_time",
        "--",
        &bundle.to_string_lossy(),
    ];
    print!(
        "  getting one image: {}",
        quietly(&crate::cargo(load_time))?
    );
    Ok(())
}
