//! What compressing a release costs in a build script, against `dist`.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use duct::cmd;

use super::{Bench, compare_median, cpu_time, rounds};
use crate::corpus::{Checkout, Corpus};
use crate::run::quietly;
use crate::{fresh_folder, repository, write};

pub fn run(bench: &Bench, corpus: &'static Corpus, targets: &'static [&'static str]) -> Result<()> {
    let scripted = corpus.check_out(&bench.work.join("scripted"), targets, false)?;
    let dependency = format!(
        "[build-dependencies]\ncargo-gpu-build = {{ path = {:?}, default-features = false }}\n",
        repository()
    );
    scripted.write_manifest(false, &dependency)?;
    write(
        &scripted.root.join("build.rs"),
        "fn main() { cargo_gpu_build::build_script() }\n",
    )?;
    let released = corpus.check_out(&bench.work.join("released"), targets, false)?;
    released.write_manifest(false, "")?;

    // Each round starts from this cache, which has every image and no group of a release.
    let images = bench.work.join("images");
    quietly(&released.gpu_build(&bench.tool, &images, &["--kernels-only"])?)?;
    let dist = Build {
        checkout: &released,
        program: &bench.tool,
        args: &["dist", "--out", "dist"],
    };
    for (case, program, args) in [
        (
            "cargo gpu-build --release",
            &*bench.tool,
            &["--release"][..],
        ),
        (
            "cargo build --release",
            Path::new("cargo"),
            &["build", "--release"],
        ),
    ] {
        let script = Build {
            checkout: &scripted,
            program,
            args,
        };
        // This compiles the script, which is not what is measured.
        script.reset_cache(&images)?;
        script.start()?.wait()?;
        let mut times = Vec::new();
        for _ in 0..rounds()? {
            times.push(round([&script, &dist], &images)?);
        }
        compare_median(&format!("{case}, against dist"), times);
    }
    ensure!(
        fs_err::read(scripted.root.join("target/gpu/release/corpus/corpus.gpub"))?
            == fs_err::read(released.root.join("dist/corpus.gpub"))?,
        "the script's bundle differs from that of dist"
    );
    Ok(())
}

/// The CPU time of each build, less that of the same build when the cache has the compressed groups.
fn round(builds: [&Build<'_>; 2], images: &Path) -> Result<(Duration, Duration)> {
    let at_once = || -> Result<(Duration, Duration)> {
        let (ours, theirs) = (builds[0].start()?, builds[1].start()?);
        Ok((
            cpu_time(|| Ok(ours.wait()?))?,
            cpu_time(|| Ok(theirs.wait()?))?,
        ))
    };
    for build in builds {
        build.reset_cache(images)?;
    }
    let (cold, warm) = (at_once()?, at_once()?);
    Ok((cold.0.saturating_sub(warm.0), cold.1.saturating_sub(warm.1)))
}

struct Build<'a> {
    checkout: &'a Checkout,
    program: &'a Path,
    args: &'a [&'a str],
}

impl Build<'_> {
    fn reset_cache(&self, images: &Path) -> Result<()> {
        let cache = fresh_folder(&self.checkout.root.join("cache"))?;
        cmd!("cp", "-a", images.join("."), cache).run()?;
        Ok(())
    }

    fn start(&self) -> Result<duct::Handle> {
        let root = &self.checkout.root;
        // A newer source makes cargo run the script again.
        let source = fs_err::File::open(root.join(&self.checkout.sources[0]))?;
        source.file().set_modified(SystemTime::now())?;
        let build = (self.checkout).gpu_build(self.program, &root.join("cache"), self.args)?;
        Ok(build.stderr_null().start()?)
    }
}
