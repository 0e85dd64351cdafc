//! The workflow of `init --ci`, run in a bare Debian for a push, a pull request and a tag. The tool is
//! built there from this repository's last commit.

mod debian;
mod runner;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use duct::cmd;

use self::debian::{Debian, Variables};
use self::runner::{Event, JobLog};
use crate::corpus::work_folder;
use crate::run::quietly;
use crate::toolchains::Toolchain;
use crate::{repository, write};

const WORKFLOW: &str = "/srv/run/app/.github/workflows/gpu-release.yml";

pub fn run(_tool: &Path) -> Result<String> {
    let folder = work_folder().join("matrix/workflow");
    let debian = Debian::open(&folder.join("debian"))?;
    let bundle = debian.path("/opt/tool.bundle");
    quietly(&cmd!("git", "bundle", "create", bundle, "HEAD").dir(repository()))?;
    let trial = Trial {
        debian,
        logs: &folder,
    };
    trial.as_developer(include_str!("prepare.sh"))?;

    let first = trial.commit(include_str!("first_crate.sh"))?;
    let push = Event {
        name: "push",
        tag: None,
        commit: &first,
        base: "",
    };
    let logs = trial.run("push", &push)?;
    let mut counts = vec![count_compiled(&logs, &["gfx90a", "sm_80"], &[])?];
    ensure!(
        !says(&logs, "::warning::"),
        "the committed lock was not enough"
    );

    let second = trial.commit(include_str!("second_crate.sh"))?;
    let pull_request = Event {
        name: "pull_request",
        commit: &second,
        base: &first,
        ..push
    };
    let logs = trial.run("pull-request", &pull_request)?;
    let targets = ["gfx90a", "sm_80", "compute_80"];
    let others = [
        "kernels/scale.cu [sm_80]",
        "kernels/launch.cu [sm_80]",
        "kernels/launch.cu [host]",
    ];
    counts.push(count_compiled(&logs, &targets, &others)?);
    ensure!(
        says(&logs, "::warning::gpu-build.lock"),
        "the other host's lock went unnoticed"
    );
    ensure!(
        says(&logs, "Emulated 3 launches"),
        "the test was not emulated"
    );
    let summary = fs_err::read_to_string(trial.debian.path("/srv/run/summary.md"))?;
    write(&folder.join("summary.md"), &summary)?;
    for part in [
        "## app",
        "| sm_90 | no | jit |",
        "| gfx90a | clear | added |",
        "## extra",
    ] {
        ensure!(
            summary.contains(part),
            "the summary lacks `{part}`:\n{summary}"
        );
    }

    // A tag cannot use a pull request's kernels.
    trial.as_developer("rm -rf /srv/run/caches/gpu-{shard,build}-*")?;
    let tag = Event {
        tag: Some("v0.1.0"),
        commit: &second,
        ..push
    };
    counts.push(count_compiled(&trial.run("tag", &tag)?, &targets, &others)?);
    trial.as_developer(include_str!("check_release.sh"))?;
    Ok(format!(
        "a push, a pull request and a tag compiled {counts:?} parts, and none twice"
    ))
}

struct Trial<'a> {
    debian: Debian,
    logs: &'a Path,
}

impl Trial<'_> {
    /// The developer has what the README asks for, and Git LFS.
    fn as_developer(&self, script: &str) -> Result<String> {
        let variables = [
            ("HOME", "/srv/kept/home"),
            ("MORE_PATH", "/srv/kept/cargo/bin:/srv/kept/clients/bin:"),
            ("PWD", "/srv"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        self.debian.run(script, &Variables::from(variables))
    }

    /// Commits and pushes what the developer's script has made. Returns the commit.
    fn commit(&self, script: &str) -> Result<String> {
        self.as_developer(script)?;
        let actionlint = Toolchain::TestTools.install()?.join("bin/actionlint");
        quietly(&cmd!(actionlint, self.debian.path(WORKFLOW)))?;
        let push =
            "cd run/app; git add --all; git commit --quiet --message=Work; git push origin HEAD";
        self.as_developer(push)?;
        let commit = self.as_developer("git -C run/app rev-parse HEAD")?;
        Ok(commit.trim().to_owned())
    }

    fn run(&self, name: &str, event: &Event<'_>) -> Result<Vec<JobLog>> {
        eprintln!("    Starting the run for a {name}");
        let workflow = fs_err::read_to_string(self.debian.path(WORKFLOW))?;
        let logs = runner::run(&self.debian, &workflow, event)
            .with_context(|| format!("in the {name}"))?;
        let all = logs
            .iter()
            .map(|log| format!("=== {}\n{}", log.job, log.text));
        write(
            &self.logs.join(format!("{name}.log")),
            &all.collect::<String>(),
        )?;
        Ok(logs)
    }
}

fn says(logs: &[JobLog], text: &str) -> bool {
    logs.iter().any(|log| log.text.contains(text))
}

/// Counts what a run compiles. The shards must compile the first kernel for `targets`, and the
/// `others`. Outside them, only the emulator's texts may be made. Nothing may be compiled twice.
fn count_compiled(logs: &[JobLog], targets: &[&str], others: &[&str]) -> Result<usize> {
    let mut compiled = BTreeSet::new();
    for JobLog { job, text } in logs {
        for label in text.lines().flat_map(compiled_by) {
            let is_text = label.contains("[emulated ");
            ensure!(job == "shard" || is_text, "the job {job} compiled {label}");
            ensure!(compiled.insert(label.clone()), "{label} was compiled twice");
        }
    }
    let first = targets.iter().map(|it| format!("kernels/saxpy.cu [{it}]"));
    for label in first.chain(others.iter().map(|it| it.to_string())) {
        ensure!(
            compiled.contains(&label),
            "{label} is not among {compiled:?}"
        );
    }
    Ok(compiled.len())
}

/// `Compiled k.cu [sm_80, compute_80] in 1.0s` gives `k.cu [sm_80]` and `k.cu [compute_80]`.
fn compiled_by(line: &str) -> Vec<String> {
    let rest = line.trim_start().strip_prefix("Compiled ");
    let label = rest.and_then(|rest| rest.split_once("] in ")?.0.split_once(" ["));
    label.map_or(Vec::new(), |(source, parts)| {
        Vec::from_iter(parts.split(", ").map(|part| format!("{source} [{part}]")))
    })
}
