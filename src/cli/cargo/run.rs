//! Runs cargo. Build scripts plan and compile; this passes the overrides down, and shows the
//! scripts' events as they happen.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, PipeReader};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use cargo_metadata::{Message, PackageId};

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
        let (cargo, lines) = start_piped(self.expression(
            command,
            CargoArgs::default().words([format]).words(&args.0),
            terminal,
        ))?;
        let mut is_stopping = false;
        loop {
            let line = lines.recv_timeout(Duration::from_millis(40));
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
                Ok(OutputLine::Stderr(line)) => terminal.line(&line),
                Ok(OutputLine::Stdout(line)) => {
                    scripts.extend(ScriptOutput::from_message(&line));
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
        cargo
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
    fn from_message(line: &str) -> Option<Self> {
        let Message::BuildScriptExecuted(script) = serde_json::from_str(line).ok()? else {
            return None;
        };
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
    forward_lines(stdout, OutputLine::Stdout, sender.clone());
    forward_lines(stderr, OutputLine::Stderr, sender);
    Ok((handle, lines))
}

fn forward_lines(pipe: PipeReader, wrap: fn(String) -> OutputLine, sender: Sender<OutputLine>) {
    std::thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            sender
                .send(wrap(String::from_utf8_lossy(&line).into_owned()))
                .ok();
        }
    });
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
