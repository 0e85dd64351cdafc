//! `toolchain install`: which toolchains are meant, and the lock that records their files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_bundle::internal::Kind;
use gpu_bundle::{Backend, Target};

use crate::cli::args::Install;
use crate::cli::cargo::Workspace;
use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::{Project, list_without_package};
use crate::install::{InstallOptions, Installer, Route, ToolchainRequest, ToolchainStore};
use crate::manifest::lock::{Component, Lock};
use crate::manifest::{Manifest, Release, ToolchainPins, ToolkitLibraries, backend_of_library};
use crate::pipeline::Session;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, owned};

/// Each backend and release that some member of the workspace pins, with all members' libraries.
type Pinned = BTreeMap<(Backend, Release), ToolkitLibraries>;

pub fn run(invocation: &Invocation<'_>, options: &Install, terminal: &mut Terminal) -> Result<()> {
    let pinned = pinned_in_workspace(invocation)?;
    let mut requests = if options.names.is_empty() {
        needed(invocation, &pinned, terminal)?
    } else {
        named(&options.names, &pinned)?
    };
    add_libraries(&options.with, &mut requests)?;
    check_route(options.from, &requests)?;

    let store = ToolchainStore::open(invocation.env(), terminal)?;
    let mut lock_file = None;
    if requests.iter().any(|request| request.is_pinned) {
        lock_file = Some(invocation.workspace()?.root.join(Lock::FILE_NAME));
    }
    let session = Session::for_probes(&invocation.machine, &ToolchainPins::new())?;
    let cargo = &invocation.options.cargo;
    let mut installer = Installer {
        store: &store,
        probe: &session.toolchains.probe,
        options: InstallOptions {
            locked: cargo.locked || cargo.frozen,
            update: options.update,
            route: options.from,
            host_compiler: options.host_compiler,
        },
        lock: lock_file
            .as_deref()
            .map(Lock::read)
            .transpose()?
            .unwrap_or_default(),
    };
    for request in requests {
        let installed = installer.install(&request, terminal)?;
        terminal.json(super::message(
            &installed,
            files::size_of(&installed.folder),
            request.is_pinned,
        ));
        if let Some(path) = &lock_file
            && !installer.options.locked
        {
            write_lock(path, installer.lock.clone(), &pinned, terminal)?;
        }
    }
    Ok(())
}

fn pinned_in_workspace(invocation: &Invocation<'_>) -> Result<Pinned> {
    let mut pinned = Pinned::new();
    if !Workspace::exists(&invocation.options.cargo) {
        return Ok(pinned);
    }
    for member in &invocation.workspace()?.members {
        let pins = Manifest::load(&member.manifest_path)?.toolchains;
        for (backend, pin) in pins {
            let libraries = pinned.entry((backend, pin.release)).or_default();
            libraries.extend(pin.libraries);
        }
    }
    Ok(pinned)
}

fn request(backend: Backend, release: Option<Release>, pinned: &Pinned) -> ToolchainRequest {
    let libraries = release.and_then(|release| pinned.get(&(backend, release)));
    ToolchainRequest {
        component: Component::Gpu(backend),
        release,
        libraries: libraries.cloned().unwrap_or_default(),
        is_pinned: libraries.is_some(),
    }
}

/// Adds each library of `--with` to the toolchains that it belongs to.
fn add_libraries(names: &[String], requests: &mut [ToolchainRequest]) -> Result<()> {
    let mut backends = Backend::ALL.to_vec();
    backends.retain(|backend| {
        requests
            .iter()
            .any(|it| it.component == Component::Gpu(*backend))
    });
    for name in names {
        let backend = backend_of_library(name, &backends)?;
        let own = requests.iter_mut();
        for request in own.filter(|it| it.component == Component::Gpu(backend)) {
            if let Some(release) = request.release
                && request.is_pinned
                && !request.libraries.contains(name)
            {
                let message =
                    format!("{request} is pinned, so its libraries must be listed in the manifest");
                let libraries = Vec::from_iter(request.libraries.iter().chain([name]));
                return Err(Error::input(message).help(format!(
                    "write `toolchain.{backend} = {{ version = \"{release}\", libraries = {libraries:?} }}`"
                )));
            }
            request.libraries.insert(name.clone());
        }
    }
    Ok(())
}

/// The requests for a backend that was named without a release: each pinned release, or else
/// `unpinned`.
fn requests_for(
    backend: Backend,
    pinned: &Pinned,
    unpinned: Option<Release>,
) -> Vec<ToolchainRequest> {
    let pins = pinned.keys().filter(|(each, _)| *each == backend);
    let mut requests: Vec<ToolchainRequest> = pins
        .map(|(_, release)| request(backend, Some(*release), pinned))
        .collect();
    if requests.is_empty() {
        requests.push(request(backend, unpinned, pinned));
    }
    requests
}

fn named(names: &[String], pinned: &Pinned) -> Result<Vec<ToolchainRequest>> {
    let mut requests = Vec::new();
    for text in names {
        let (name, release) = match text.split_once('@') {
            Some((name, release)) => (name, Some(release.parse()?)),
            None => (text.as_str(), None),
        };
        let Component::Gpu(backend) = name.parse()? else {
            return Err(
                Error::input("GCC is installed only for nvcc").help("write `cuda --host-compiler`")
            );
        };
        match release {
            Some(release) => requests.push(request(backend, Some(release), pinned)),
            None => requests.extend(requests_for(backend, pinned, None)),
        }
    }
    Ok(requests)
}

/// What is pinned, and for each other backend in the list, the newest release that builds it.
fn needed(
    invocation: &Invocation<'_>,
    pinned: &Pinned,
    terminal: &mut Terminal,
) -> Result<Vec<ToolchainRequest>> {
    let is_pinned = |backend: Backend| pinned.keys().any(|(each, _)| *each == backend);
    let mut backends = Backend::ALL.to_vec();
    backends.retain(|backend| {
        invocation
            .options
            .lists
            .backend
            .is_none_or(|only| only == *backend)
    });

    let mut targets = BTreeSet::new();
    if !backends.iter().all(|backend| is_pinned(*backend)) {
        match listed_targets(invocation, terminal) {
            Ok(listed) => targets = listed,
            // A list such as `all-major` cannot be read until its pinned compiler is there.
            Err(error) if !pinned.is_empty() => {
                terminal.verbose("Skipping", error.message().to_owned())
            }
            Err(error) => return Err(error),
        }
    }
    let mut requests = Vec::new();
    for backend in backends {
        if is_pinned(backend) || targets.iter().any(|target| target.backend() == backend) {
            requests.extend(requests_for(
                backend,
                pinned,
                last_release_for(backend, &targets),
            ));
        }
    }
    if requests.is_empty() {
        return Err(
            Error::input("nothing here says which toolchains are needed")
                .help("name them, as in `cargo gpu-build toolchain install cuda hip`"),
        );
    }
    Ok(requests)
}

fn listed_targets(
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<BTreeSet<Target>> {
    let packages = invocation.kernel_packages()?;
    if packages.is_empty() && invocation.has_list() {
        return Ok(list_without_package(invocation)?.targets);
    }
    let mut targets = BTreeSet::new();
    for package in packages {
        targets.extend(
            Project::load(invocation, package, terminal)?
                .plan()
                .all_targets(),
        );
    }
    Ok(targets)
}

/// The last release that has every target, if later ones have dropped any.
pub fn last_release_for(backend: Backend, targets: &BTreeSet<Target>) -> Option<Release> {
    let last = |target: &Target| match target.kind() {
        Kind::Cubin(arch) | Kind::Ptx(arch) if backend == Backend::Cuda => arch.sm.row()?.last_cuda,
        _ => None,
    };
    targets.iter().filter_map(last).min().map(Release::from)
}

fn check_route(route: Option<Route>, requests: &[ToolchainRequest]) -> Result<()> {
    let Some(route) = route else { return Ok(()) };
    let mut components: Vec<Component> = requests.iter().map(|request| request.component).collect();
    if components.contains(&Component::Gpu(Backend::Cuda)) {
        components.push(Component::Gcc);
    }
    if !components
        .iter()
        .any(|each| Route::all_for(*each).contains(&route))
    {
        return Err(
            Error::input(format!("{route} has none of these toolchains"))
                .help("leave `--from` out"),
        );
    }
    Ok(())
}

/// Writes the lock. Entries that no pin needs any more are dropped, for every host.
fn write_lock(path: &Path, mut lock: Lock, pinned: &Pinned, terminal: &mut Terminal) -> Result<()> {
    lock.sets.retain(|set| {
        pinned.keys().any(|(backend, release)| match set.component {
            Component::Gpu(own) => own == *backend && release.admits_text(&set.version),
            Component::Gcc => *backend == Backend::Cuda,
        })
    });
    lock.sets.sort();
    lock.sets.dedup();
    // Compare the parsed locks, so that a file that differs only in line endings is not rewritten.
    if Lock::read(path)? != lock {
        owned::write(path, lock.to_string().as_bytes(), |old| {
            owned::has_header(old, Lock::HEADER)
        })?;
        terminal.status("Locked", shortened(path));
    }
    Ok(())
}
