//! A build farm on loopback: sccache-dist's scheduler, one worker, and a client's sccache server.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use duct::{Expression, Handle, cmd};
use serde_json::Value;

use crate::run::quietly;
use crate::toolchains::Toolchain;
use crate::{find, fresh_folder, write};

const PATIENCE: Duration = Duration::from_secs(300);

/// The fields are dropped in this order, so the folder goes last.
pub struct Farm {
    client: Option<Server>,
    worker: Option<Server>,
    _scheduler: Server,
    folder: Folder,
    programs: PathBuf,
    client_port: u16,
}

/// A process that is killed when it is dropped.
pub struct Server(pub Handle);

/// The farm's files, which are removed at the end, since each compiler lies there three times.
struct Folder(PathBuf);

/// What became of the commands that missed sccache's cache.
#[derive(Debug, PartialEq)]
pub struct Counts {
    pub on_worker: u64,
    /// The commands that sccache tried to send, and then ran itself.
    pub taken_back: u64,
}

impl Farm {
    pub fn start(folder: &Path) -> Result<Self> {
        let programs = Toolchain::Farm.install()?;
        let folder = Folder(fresh_folder(folder)?);
        let [scheduler_port, worker_port, client_port] = free_ports()?;
        write_settings(&folder.0, &programs, scheduler_port, worker_port)?;
        let scheduler = cmd!(
            programs.join("bin/sccache-dist"),
            "scheduler",
            "--config=scheduler.toml"
        );
        let mut farm = Self {
            client: None,
            worker: None,
            _scheduler: serve(&scheduler, &folder.0, "scheduler")?,
            folder,
            programs,
            client_port,
        };
        wait_for("the scheduler", || Ok(is_open(scheduler_port)))?;
        let client = farm.with_settings(cmd!(farm.sccache()).env("SCCACHE_START_SERVER", "1"));
        farm.client = Some(serve(&client, &farm.folder.0, "client")?);
        wait_for("sccache's server", || Ok(is_open(client_port)))?;
        farm.start_worker()?;
        Ok(farm)
    }

    pub fn sccache(&self) -> PathBuf {
        self.programs.join("bin/sccache")
    }

    /// Has every sccache that `command` starts talk to this farm, and to no other.
    pub fn client_of(&self, command: Expression) -> Expression {
        without_users_settings(self.with_settings(command))
    }

    fn with_settings(&self, command: Expression) -> Expression {
        command
            .env("SCCACHE_SERVER_PORT", self.client_port.to_string())
            .env("SCCACHE_CONF", self.folder.0.join("client.toml"))
            .env(
                "SCCACHE_CACHED_CONF",
                self.folder.0.join("client-state.toml"),
            )
    }

    /// A worker must be root, and it mounts a file system for each job. In namespaces of its own,
    /// any user can be root, and no mount outlives the worker.
    pub fn start_worker(&mut self) -> Result<()> {
        let worker = cmd!(
            "unshare",
            "--map-root-user",
            "--mount",
            self.programs.join("bin/sccache-dist"),
            "server",
            "--config=worker.toml"
        );
        self.worker = Some(serve(&worker, &self.folder.0, "worker")?);
        let log = self.folder.0.join("worker.log");
        let has_joined = || Ok(fs_err::read_to_string(&log)?.contains("Heartbeat success"));
        wait_for("the worker", has_joined)
            .with_context(|| fs_err::read_to_string(&log).unwrap_or_default())
    }

    /// Waits until the worker has a job, and kills it.
    pub fn kill_worker_in_a_job(&mut self) -> Result<()> {
        let jobs = self.folder.0.join("worker/builds");
        wait_for("a job", || Ok(!find(&jobs, "*/upper/*")?.is_empty()))?;
        self.worker = None;
        Ok(())
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Result<Counts> {
        let sccache = |args: &[&str]| quietly(&self.client_of(cmd(self.sccache(), args)));
        let answer: Value =
            serde_json::from_str(&sccache(&["--show-stats", "--stats-format=json"])?)?;
        sccache(&["--zero-stats"])?;
        let (by_worker, errors) = (
            &answer["stats"]["dist_compiles"],
            &answer["stats"]["dist_errors"],
        );
        let by_worker = by_worker.as_object().context("sccache counts no workers")?;
        Ok(Counts {
            on_worker: by_worker.values().filter_map(Value::as_u64).sum(),
            taken_back: errors.as_u64().context("sccache counts no errors")?,
        })
    }

    /// What sccache has said of the commands that it took back.
    pub fn clients_log(&self) -> String {
        fs_err::read_to_string(self.folder.0.join("client.log")).unwrap_or_default()
    }
}

fn write_settings(folder: &Path, programs: &Path, scheduler: u16, worker: u16) -> Result<()> {
    let token = "{ type = 'token', token = 'loopback' }";
    let url = format!("scheduler_url = 'http://127.0.0.1:{scheduler}'");
    let (at, bwrap) = (|name| folder.join(name), programs.join("bin/bwrap"));
    write(
        &at("scheduler.toml"),
        &format!(
            "public_addr = '127.0.0.1:{scheduler}'\nclient_auth = {token}\nserver_auth = {token}\n"
        ),
    )?;
    write(
        &at("worker.toml"),
        &format!(
            "public_addr = '127.0.0.1:{worker}'\n{url}\nscheduler_auth = {token}\ncache_dir = {:?}\n\
             builder = {{ type = 'overlay', build_dir = {:?}, bwrap_path = {bwrap:?} }}\n",
            at("received"),
            at("worker"),
        ),
    )?;
    write(
        &at("client.toml"),
        &format!(
            "cache.disk.dir = {:?}\n[dist]\n{url}\nauth = {token}\ncache_dir = {:?}\n",
            at("cache"),
            at("packed"),
        ),
    )
}

fn serve(command: &Expression, folder: &Path, name: &str) -> Result<Server> {
    let log = fs_err::File::create(folder.join(format!("{name}.log")))?.into_file();
    let level = if name == "worker" {
        "warn,sccache_heartbeat=trace"
    } else {
        "warn"
    };
    let command = command
        .dir(folder)
        .env("SCCACHE_NO_DAEMON", "1")
        .env("SCCACHE_LOG", level)
        .stderr_to_stdout()
        .stdout_file(log);
    Ok(Server(without_users_settings(command).unchecked().start()?))
}

/// The user's own variables could name a real cache. Those that `command` sets itself are kept.
fn without_users_settings(command: Expression) -> Expression {
    let names = std::env::vars_os().map(|(name, _)| name);
    names
        .filter(|name| name.to_string_lossy().starts_with("SCCACHE_"))
        .fold(command, |command, name| command.env_remove(name))
}

fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let [first, second, third] = [bind()?, bind()?, bind()?].map(|it| it.local_addr());
    Ok([first?.port(), second?.port(), third?.port()])
}

fn is_open(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

pub fn wait_for(what: &str, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_ready()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A killed worker leaves folders that nobody may read.
        quietly(&cmd!("chmod", "-R", "u+rwX", &self.0)).ok();
        fs_err::remove_dir_all(&self.0).ok();
    }
}
