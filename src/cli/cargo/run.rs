//! Runs cargo. Build scripts plan and compile; this passes the overrides down, and shows the
//! scripts' events as they happen.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anstream::adapter::strip_str;
use cargo_metadata::{Artifact, BuildScript, Message, PackageId};

use super::{CargoArgs, Package, variables};
use crate::cli::invocation::{Invocation, Variables};
use crate::cli::output::Terminal;
use crate::cli::{Stop, exit_status};
use crate::pipeline::handover::{self, Listener, OutDir};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::{Event, Reporter};
use crate::support::os;

pub struct Cargo<'a> {
    invocation: &'a Invocation<'a>,
    variables: Variables,
    tuning: Vec<(String, String)>,
    /// Whether cargo will run once more, to launch what it has built. It says "Finished" then.
    pub is_preparing: bool,
    /// What cargo has compiled so far, or has found up to date.
    pub artifacts: Vec<Artifact>,
    listener: Listener,
    /// The kind of the first script's error, if any has failed.
    failure: Option<ErrorKind>,
    /// The package whose script is only asked for its variables, after which cargo is stopped.
    asked: Option<PackageId>,
}

/// The output of a script that builds kernels, whether or not cargo ran it this time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ScriptOutput {
    pub out_dir: OutDir,
    pub package: PackageId,
}

enum OutputLine {
    Stdout(String),
    Stderr(String),
    /// One state of cargo's progress bar.
    Progress(String),
}

impl<'a> Cargo<'a> {
    pub fn new(invocation: &'a Invocation<'a>, terminal: &mut Terminal) -> Result<Self> {
        let mut variables = variables::for_scripts(invocation, terminal)?;
        terminal.learn_packages(invocation.workspace()?);
        let listener = Listener::new(&invocation.machine.scratch)?;
        variables.extend([listener.variable()]);
        Ok(Self {
            invocation,
            variables,
            tuning: invocation.tuning_variables()?,
            is_preparing: false,
            artifacts: Vec::new(),
            listener,
            failure: None,
            asked: None,
        })
    }

    pub fn set(&mut self, variable: &'static str, value: String) {
        self.variables.insert(variable, value);
    }

    /// The folder that scripts send their events to.
    pub fn listener_folder(&self) -> &Path {
        &self.listener.folder
    }

    /// Runs a command that builds to its end.
    pub fn build(
        &mut self,
        command: &str,
        args: &CargoArgs,
        terminal: &mut Terminal,
    ) -> Result<BTreeSet<ScriptOutput>, Stop> {
        let mut scripts = BTreeSet::new();
        self.run(command, args, &mut scripts, terminal)?;
        Ok(scripts)
    }

    /// Adds each script that finishes to `scripts`, even if cargo then fails or is stopped.
    fn run(
        &mut self,
        command: &str,
        args: &CargoArgs,
        scripts: &mut BTreeSet<ScriptOutput>,
        terminal: &mut Terminal,
    ) -> Result<(), Stop> {
        let format = if terminal.is_json {
            "--message-format=json"
        } else {
            "--message-format=json-render-diagnostics"
        };
        let args = CargoArgs::default().words([format]).words(&args.0);
        let cargo = self.with_progress(self.expression(command, args, terminal), terminal);
        let (cargo, lines) = start_piped(cargo)?;
        let mut is_stopping = false;
        loop {
            let line = lines.recv_timeout(Duration::from_millis(40));
            self.listener.take_requests();
            self.show_events(terminal);
            let has_answer = scripts
                .iter()
                .any(|script| Some(&script.package) == self.asked.as_ref());
            if (os::interrupted() || has_answer) && !is_stopping {
                is_stopping = true;
                self.listener.stop_scripts();
                terminate(&cargo);
            }
            match line {
                Ok(_) if has_answer => {}
                Ok(OutputLine::Stderr(line)) if self.is_echo_of_failure(&line) => {}
                Ok(OutputLine::Stderr(line)) if self.is_preparing && is_closing(&line) => {}
                Ok(OutputLine::Progress(line)) => terminal.show_cargos_progress(&line),
                Ok(OutputLine::Stderr(line)) => terminal.line(&line),
                Ok(OutputLine::Stdout(line)) => {
                    match serde_json::from_str(&line) {
                        Ok(Message::BuildScriptExecuted(script)) => {
                            scripts.extend(ScriptOutput::of(script))
                        }
                        Ok(Message::CompilerArtifact(artifact)) => self.artifacts.push(artifact),
                        _ => {}
                    }
                    if terminal.is_json && self.asked.is_none() {
                        terminal.print(&line);
                    }
                }
                // A server that a compiler's wrapper started can hold the pipes open.
                Err(RecvTimeoutError::Timeout) if cargo.try_wait()?.is_none() => {}
                Err(_) => break,
            }
        }
        let status = cargo.wait()?.status;
        self.show_events(terminal);
        terminal.clear_progress();
        match self.failure {
            Some(kind) => Err(Stop::Status(exit_status(kind))),
            None if os::interrupted() => Err(Error::interrupted().into()),
            None => pass_on(status),
        }
    }

    /// Runs a command whose program gets the terminal to itself.
    pub fn launch(
        mut self,
        command: &str,
        args: CargoArgs,
        terminal: &Terminal,
    ) -> Result<(), Stop> {
        // Nothing shows events from here on, so a script that runs again must report through cargo.
        self.variables.remove(self.listener.variable().0);
        let cargo = self.expression(command, args, terminal).start()?;
        while !os::interrupted() {
            if let Some(output) = cargo.wait_timeout(Duration::from_millis(200))? {
                return pass_on(output.status);
            }
        }
        // Ctrl-C reaches the program directly, so give it a moment to exit. Other signals reach
        // only this process, and must be passed on.
        if cargo.wait_timeout(Duration::from_secs(2))?.is_none() {
            terminate(&cargo);
        }
        pass_on(cargo.wait()?.status)
    }

    /// The values that a package's script gives to `${NAME}`. They are learnt from a stub build.
    pub fn script_variables(
        mut self,
        package: &Package,
        terminal: &mut Terminal,
    ) -> Result<BTreeMap<String, String>, Stop> {
        self.variables.insert("GPU_BUILD_STUB", "1".to_owned());
        self.asked = Some(package.id.clone());
        terminal.status(
            "Asking",
            format!("the build script of {} for its variables", package.name),
        );
        // A dependency that cannot be built here need not keep the script from running.
        let args = self.invocation.cargo_args()?.flag("--keep-going", true);
        let mut scripts = BTreeSet::new();
        let outcome = self.run("check", &args, &mut scripts, terminal);
        let mut own = scripts.iter().filter(|script| script.package == package.id);
        match own.find_map(|script| script.out_dir.report()) {
            Some(report) if !os::interrupted() => Ok(report.variables),
            _ => outcome.map(|()| BTreeMap::new()),
        }
    }

    fn expression(&self, command: &str, args: CargoArgs, terminal: &Terminal) -> duct::Expression {
        let output = &self.invocation.options.output;
        let args = CargoArgs::default()
            .words([command])
            .words(vec!["--verbose"; output.verbose.into()])
            .flag("--quiet", output.quiet)
            .option(
                "--color",
                [if terminal.has_colors() {
                    "always"
                } else {
                    "never"
                }],
            )
            .words(args.0);
        let mut cargo = duct::cmd(self.invocation.cargo_program(), args.0).unchecked();
        for (name, value) in &self.variables {
            cargo = cargo.env(name, value);
        }
        for (name, value) in &self.tuning {
            cargo = cargo.env(name, value);
        }
        cargo
    }

    /// Cargo draws no bar into a pipe unless it is told to, and told how wide.
    fn with_progress(&self, cargo: duct::Expression, terminal: &Terminal) -> duct::Expression {
        const WHEN: &str = "CARGO_TERM_PROGRESS_WHEN";
        let env = self.invocation.env();
        let is_wanted =
            env.get_unwatched(WHEN) != Some("never") && env.get_unwatched("CI").is_none();
        match terminal.progress_width().filter(|_| is_wanted) {
            Some(width) => {
                (cargo.env(WHEN, "always")).env("CARGO_TERM_PROGRESS_WIDTH", width.to_string())
            }
            None => cargo,
        }
    }

    fn show_events(&mut self, terminal: &mut Terminal) {
        for event in self.listener.receive() {
            if let Event::Failed(details) = &event {
                self.failure.get_or_insert(details.kind);
            } else if self.asked.is_some() {
                continue;
            }
            terminal.report(event);
        }
    }

    /// Once a script's error has been shown, cargo would only say that there was one.
    fn is_echo_of_failure(&self, line: &str) -> bool {
        self.failure.is_some()
            && (line.contains(handover::FAILED) || line.contains("build script logged errors"))
    }
}

impl ScriptOutput {
    fn of(script: BuildScript) -> Option<Self> {
        // Check the variable, and not the files in `OUT_DIR`, which an earlier version of the
        // script may have left.
        if !script
            .env
            .iter()
            .any(|(name, _)| name == handover::BUNDLE_FOLDER_VARIABLE)
        {
            return None;
        }
        Some(Self {
            out_dir: OutDir(script.out_dir.into()),
            package: script.package_id,
        })
    }

    /// A package's ID ends in `#VERSION` or `#NAME@VERSION`.
    pub fn version(&self) -> &str {
        self.package
            .repr
            .rsplit(['#', '@'])
            .next()
            .unwrap_or_default()
    }
}

fn start_piped(cargo: duct::Expression) -> Result<(duct::Handle, Receiver<OutputLine>)> {
    let (stdout, stdout_writer) = std::io::pipe()?;
    let (stderr, stderr_writer) = std::io::pipe()?;
    let handle = cargo
        .stdout_file(stdout_writer)
        .stderr_file(stderr_writer)
        .start()
        .map_err(|error| Error::io(format!("cannot run cargo: {error}")))?;
    let (sender, lines) = mpsc::channel();
    let for_stdout = sender.clone();
    std::thread::spawn(move || {
        for line in BufReader::new(stdout).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).into_owned();
            for_stdout.send(OutputLine::Stdout(line)).ok();
        }
    });
    std::thread::spawn(move || split_stderr(stderr, |line| drop(sender.send(line))));
    Ok((handle, lines))
}

/// Cargo ends each state of its bar with a carriage return, and erases the bar before a message.
fn split_stderr(pipe: impl Read, mut send: impl FnMut(OutputLine)) {
    const ERASE: &str = "\x1b[K";
    let mut pending = Vec::new();
    for byte in BufReader::new(pipe).bytes().map_while(Result::ok) {
        if byte != b'\n' && byte != b'\r' {
            pending.push(byte);
            continue;
        }
        let line = String::from_utf8_lossy(&pending).replace(ERASE, "");
        let plain = strip_str(&line).to_string();
        if byte == b'\n' {
            send(OutputLine::Stderr(line));
        } else if plain.contains(" [") && plain.contains("] ") && plain.starts_with(' ') {
            send(OutputLine::Progress(line.trim_end().to_owned()));
        } else if !plain.trim().is_empty() {
            // This is the first half of a Windows line ending.
            continue;
        }
        pending.clear();
    }
    if !pending.is_empty() && pending != ERASE.as_bytes() {
        send(OutputLine::Stderr(
            String::from_utf8_lossy(&pending).into_owned(),
        ));
    }
}

/// Whether a line is one of those with which cargo ends a build.
fn is_closing(line: &str) -> bool {
    let plain = strip_str(line).to_string();
    plain.starts_with("    Finished ") || plain.starts_with("  Executable ")
}

/// Cargo must not have been reaped, or its process ID may belong to another process by now.
fn terminate(cargo: &duct::Handle) {
    for id in cargo.pids() {
        os::terminate(id);
    }
}

/// Makes cargo's exit status ours.
fn pass_on(status: ExitStatus) -> Result<(), Stop> {
    let abnormal = exit_status(ErrorKind::Compiler);
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Stop::Status(u8::try_from(code).unwrap_or(abnormal))),
        None if os::interrupted() => Err(Stop::Status(exit_status(ErrorKind::Interrupted))),
        None => Err(Stop::Status(abnormal)),
    }
}

#[cfg(test)]
mod tests {
    use super::{OutputLine, split_stderr};

    #[test]
    fn the_bar_is_told_from_the_messages_between_its_states() {
        let stderr =
            "    Building [=>  ] 1/2: a   \r\x1b[K   Compiling b\n      \r\nwarning: c\r\n\x1b[K";
        let mut lines = Vec::new();
        split_stderr(stderr.as_bytes(), |line| match line {
            OutputLine::Progress(text) => lines.push(format!("bar{text}")),
            OutputLine::Stderr(text) | OutputLine::Stdout(text) => lines.push(text),
        });
        assert_eq!(
            lines,
            [
                "bar    Building [=>  ] 1/2: a",
                "   Compiling b",
                "",
                "warning: c"
            ]
        );
    }
}
