//! Runs a workflow as GitHub would, one job after another. Shell steps run as they are written.
//! Each action is replaced by a short script. What the workflow does not use is an error here.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail, ensure};
use yaml_rust2::{Yaml, YamlLoader};

use super::debian::{Debian, Variables};
use crate::find;

const CHECKOUT_FOLDER: &str = "/tmp/work/app";
const NEW_MACHINE: &str = "chmod -R u+w /tmp/* 2>/dev/null || true
find /tmp -mindepth 1 -delete
mkdir -p /tmp/home /tmp/work/app
touch /tmp/github-path";

// An action's inputs are variables, with `_` for `-`.
const CHECKOUT: &str = r#"test "$persist_credentials" = false
test -d .git || { git init --quiet; git remote add origin file:///srv/run/app.git; }
git clean --quiet -ffdx
if [ "$lfs" = true ]; then git lfs install --local; fi
git fetch --quiet --depth=1 origin "${ref:-$GITHUB_SHA}"
git checkout --quiet --force FETCH_HEAD
if [ "$submodules" = recursive ]; then
  git -c protocol.file.allow=always submodule update --init --force --recursive
fi"#;
const RESTORE_CACHE: &str = r#"cd /srv/run/caches
found=$({ ls -d "$key" || ls -dt "${restore_keys:-$key}"* | head -1; } 2>/dev/null) || exit 0
cp -al --no-target-directory --remove-destination "$found" "$path""#;
const SAVE_CACHE: &str = r#"cd /srv/run/caches
test -e "$key" || { cp -al "$path" "$key"; touch "$key"; }"#;
/// An artifact keeps no modes and no times.
const UPLOAD: &str = r#"cp -rL --no-preserve=mode "$path" "/srv/run/artifacts/$name""#;
const DOWNLOAD: &str = r#"test -n "$name" || test "$merge_multiple" = true
mkdir -p "$path"
for each in /srv/run/artifacts/${name:-$pattern}; do cp -r --remove-destination "$each/." "$path"; done"#;
const MICROMAMBA: &str = r#"echo /opt/micromamba >> "$GITHUB_PATH""#;

/// What starts a run.
pub struct Event<'a> {
    /// `push` or `pull_request`.
    pub name: &'a str,
    pub tag: Option<&'a str>,
    pub commit: &'a str,
    /// A pull request's base.
    pub base: &'a str,
}

/// All that one job has printed.
pub struct JobLog {
    pub job: String,
    pub text: String,
}

pub fn run(debian: &Debian, workflow: &str, event: &Event<'_>) -> Result<Vec<JobLog>> {
    let workflow = YamlLoader::load_from_str(workflow)?.remove(0);
    ensure!(
        !workflow["on"][event.name].is_badvalue(),
        "{} starts no run",
        event.name
    );
    let script = "cd /srv/run; rm -rf artifacts; mkdir -p artifacts caches; : > summary.md";
    debian.run(script, &Variables::new())?;
    let mut logs: Vec<JobLog> = Vec::new();
    for (name, definition) in workflow["jobs"].as_hash().context("there are no jobs")? {
        let name = text(name);
        if let Some(needed) = definition["needs"].as_str() {
            ensure!(
                logs.iter().any(|it| it.job == needed),
                "{name} comes before {needed}"
            );
        }
        let shards = definition["strategy"]["matrix"]["shard"].as_vec();
        let shards = shards.map_or(vec![String::new()], |all| all.iter().map(text).collect());
        for shard in &shards {
            let mut job = Job::new(debian, event);
            job.set("matrix.shard", shard);
            job.set("strategy.job-total", &shards.len().to_string());
            if job.is_wanted(definition)? {
                eprintln!("     Running {name} {shard}");
                job.add_variables(&workflow["env"])?;
                let text = job
                    .run(definition)
                    .with_context(|| format!("the job {name} failed"))?;
                logs.push(JobLog {
                    job: name.clone(),
                    text,
                });
            }
        }
    }
    Ok(logs)
}

struct Job<'a> {
    debian: &'a Debian,
    /// The values of expressions, such as `github.sha`.
    context: Variables,
    variables: Variables,
}

impl<'a> Job<'a> {
    fn new(debian: &'a Debian, event: &Event<'_>) -> Self {
        let owned = |pairs: &[(&str, &str)]| {
            Variables::from_iter(pairs.iter().map(|&(name, it)| (name.into(), it.into())))
        };
        Self {
            debian,
            context: owned(&[
                ("github.event_name", event.name),
                ("github.ref_type", event.tag.map_or("branch", |_| "tag")),
                ("github.sha", event.commit),
                ("github.event.pull_request.base.sha", event.base),
                ("github.repository", "user/app"),
                ("github.token", "none"),
                // A step that fails ends the whole trial.
                ("!cancelled()", "true"),
            ]),
            variables: owned(&[
                ("CI", "true"),
                ("GITHUB_SHA", event.commit),
                ("GITHUB_REF_NAME", event.tag.unwrap_or("main")),
                ("GITHUB_PATH", "/tmp/github-path"),
                ("GITHUB_STEP_SUMMARY", "/srv/run/summary.md"),
            ]),
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.context.insert(name.to_owned(), value.to_owned());
    }

    fn add_variables(&mut self, table: &Yaml) -> Result<()> {
        for (name, value) in self.values(table)? {
            self.set(&format!("env.{name}"), &value);
            self.variables.insert(name, value);
        }
        Ok(())
    }

    fn run(&mut self, definition: &Yaml) -> Result<String> {
        self.debian.run(NEW_MACHINE, &Variables::new())?;
        self.add_variables(&definition["env"])?;
        let mut log = String::new();
        let mut caches = Vec::new();
        for step in definition["steps"].as_vec().context("there are no steps")? {
            if !self.is_wanted(step)? {
                continue;
            }
            let mut variables = self.values(&step["env"])?;
            variables.extend(self.values(&step["with"])?);
            let action = step["uses"].as_str().and_then(|it| it.split('@').next());
            let script = match action {
                None => {
                    let folders = [step, &definition["defaults"]["run"]];
                    let folder = folders
                        .iter()
                        .find_map(|it| it["working-directory"].as_str());
                    let folder = self.expand(folder.unwrap_or_default())?;
                    variables.insert("PWD".to_owned(), format!("{CHECKOUT_FOLDER}/{folder}"));
                    let script = step["run"].as_str().context("a step does nothing")?;
                    // GitHub pastes an expression's value into the script, where it can become code.
                    ensure!(
                        !script.contains("${{"),
                        "a script has an expression: {script}"
                    );
                    script
                }
                Some("actions/checkout") => CHECKOUT,
                Some("actions/cache") => {
                    caches.push(variables.clone());
                    RESTORE_CACHE
                }
                Some("actions/upload-artifact") => UPLOAD,
                Some("actions/download-artifact") => DOWNLOAD,
                Some("mamba-org/setup-micromamba") => MICROMAMBA,
                Some(other) => bail!("the action {other} has no stand-in"),
            };
            log += &self.shell(script, variables)?;
            if let Some(id) = step["id"].as_str() {
                self.set(&format!("steps.{id}.outcome"), "success");
            }
        }
        for inputs in caches {
            self.shell(SAVE_CACHE, inputs)?;
        }
        Ok(log)
    }

    fn shell(&self, script: &str, own: Variables) -> Result<String> {
        let added = fs_err::read_to_string(self.debian.path("/tmp/github-path"))?;
        let folders = added.lines().rev().chain(["/srv/run/bin"]);
        let mut variables = self.variables.clone();
        variables.insert(
            "MORE_PATH".to_owned(),
            folders.map(|it| format!("{it}:")).collect(),
        );
        variables.insert("PWD".to_owned(), CHECKOUT_FOLDER.to_owned());
        variables.extend(own);
        self.debian.run(script, &variables)
    }

    fn is_wanted(&self, item: &Yaml) -> Result<bool> {
        let Some(condition) = item["if"].as_str() else {
            return Ok(true);
        };
        let condition = condition.trim_start_matches("${{").trim_end_matches("}}");
        for term in condition.split("&&") {
            let (left, right) = term.split_once("==").unwrap_or((term, "'true'"));
            if self.evaluate(left)? != self.evaluate(right)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn values(&self, table: &Yaml) -> Result<Variables> {
        let entries = table.as_hash().into_iter().flatten();
        let entry = |(name, value)| Ok((text(name).replace('-', "_"), self.expand(&text(value))?));
        entries.map(entry).collect()
    }

    fn expand(&self, text: &str) -> Result<String> {
        let mut parts = text.split("${{");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (expression, rest) = part.split_once("}}").context("an expression has no end")?;
            expanded = expanded + &self.evaluate(expression)? + rest;
        }
        Ok(expanded)
    }

    fn evaluate(&self, expression: &str) -> Result<String> {
        let expression = expression.trim();
        let between = |start: &str, end: &str| expression.strip_prefix(start)?.strip_suffix(end);
        if let Some(literal) = between("'", "'") {
            return Ok(literal.to_owned());
        }
        if let Some(pattern) = between("hashFiles('", "')") {
            let mut hasher = DefaultHasher::new();
            for file in find(&self.debian.path(CHECKOUT_FOLDER), pattern)? {
                fs_err::read(file)?.hash(&mut hasher);
            }
            return Ok(format!("{:x}", hasher.finish()));
        }
        let value = self.context.get(expression).cloned();
        value.with_context(|| format!("`{expression}` has no value"))
    }
}

fn text(value: &Yaml) -> String {
    match value {
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(is_on) => is_on.to_string(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}
