//! Installs compilers without root, through the user's own package clients.
//!
//! A route, such as PyPI or Debian, resolves a release to a list of files with hashes, and unpacks
//! those into a folder. Builds ignore that folder until it has a receipt, which is written once a
//! test kernel has compiled.

mod client;
mod conda;
pub mod debian;
mod route;
mod store;
mod wheels;

use std::path::PathBuf;

use gpu_bundle::{Backend, Version};

pub use self::client::Clients;
pub use self::route::{Route, ToolchainRequest};
pub use self::store::ToolchainStore;
use crate::fetch;
use crate::manifest::lock::{Component, Lock, PackageSet};
use crate::manifest::{Release, ToolkitLibraries};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
use crate::support::owned::OwnedFolder;
use crate::support::{files, text, wait};
use crate::toolchain::installed::{self, Installed};
use crate::toolchain::{self, Candidate, Probe};

#[derive(Clone, Copy, Default)]
pub struct InstallOptions {
    /// Whether the lock must stay as it is.
    pub locked: bool,
    /// Whether to take the newest files, even if others are locked or installed.
    pub update: bool,
    /// The only route to use. It does not apply to a compiler that this route does not offer.
    pub route: Option<Route>,
    /// Whether nvcc gets an installed GCC even if the machine's own would do.
    pub host_compiler: bool,
}

pub struct Installer<'a> {
    pub store: &'a ToolchainStore,
    pub probe: &'a Probe<'a>,
    pub options: InstallOptions,
    /// The files of each pinned toolchain are added here once it is installed.
    pub lock: Lock,
}

/// A toolchain whose files are in place, and which may not have been tested yet.
struct Unpacked {
    installed: Installed,
    /// The toolchain's entry for the lock, if it needs one.
    set: Option<PackageSet>,
    /// The toolchain's folder, if this run created it.
    new_folder: Option<OwnedFolder>,
}

impl Unpacked {
    /// A toolchain from an earlier run, which must still have all its files.
    fn earlier(installed: Installed, set: Option<PackageSet>) -> Result<Self> {
        let folder = OwnedFolder::open(&installed.folder);
        let missing = folder.map_or(Ok(Vec::new()), |folder| folder.missing())?;
        if !missing.is_empty() {
            let (place, lost) = (installed.folder.display(), text::short_list(missing));
            let name = installed.folder.file_name().unwrap_or_default().display();
            return Err(
                Error::input(format!("the toolchain in {place} has lost {lost}")).help(format!(
                    "run `cargo gpu-build toolchain remove {name}`, and then this command again"
                )),
            );
        }
        Ok(Self {
            installed,
            set,
            new_folder: None,
        })
    }
}

impl Installer<'_> {
    pub fn install(
        &mut self,
        request: &ToolchainRequest,
        reporter: &mut dyn Reporter,
    ) -> Result<Installed> {
        let result = self.install_and_test(request, reporter);
        self.store.sweep();
        result.map_err(|error| match error.kind() {
            ErrorKind::Interrupted => error,
            _ => error.context(format!("cannot install {request}")),
        })
    }

    fn install_and_test(
        &mut self,
        request: &ToolchainRequest,
        reporter: &mut dyn Reporter,
    ) -> Result<Installed> {
        let mut toolchain = self.unpack(request, reporter)?;
        let takes_gcc =
            request.component == Component::Gpu(Backend::Cuda) && cfg!(target_os = "linux");
        let needs_gcc = match self.self_test(&toolchain.installed) {
            // A host compiler from an earlier install belongs in the lock too.
            Ok(()) if toolchain.installed.host_compiler.is_some() => true,
            Ok(()) => takes_gcc && self.options.host_compiler,
            // Installing GCC may help, unless NVCC_CCBIN would override it.
            Err(error)
                if takes_gcc
                    && error.kind() == ErrorKind::Input
                    && self.probe.env.get("NVCC_CCBIN").is_none() =>
            {
                reporter.status("Needing", format!("a host compiler: {}", error.message()));
                true
            }
            Err(error) => return Err(error),
        };
        if needs_gcc {
            let gcc_request = &ToolchainRequest {
                component: Component::Gcc,
                release: None,
                libraries: ToolkitLibraries::new(),
                is_pinned: request.is_pinned,
            };
            let gcc = self.unpack(gcc_request, reporter)?;
            toolchain.installed.host_compiler = Some(gcc.installed.compiler.clone());
            self.self_test(&toolchain.installed)?;
            self.accept(gcc, gcc_request, reporter)?;
        }
        self.accept(toolchain, request, reporter)
    }

    fn unpack(&self, request: &ToolchainRequest, reporter: &mut dyn Reporter) -> Result<Unpacked> {
        let env = self.probe.env;
        let is_wanted = |each: &Installed| {
            each.is(request.component, request.release)
                && route::allows(self.options.route, request, &each.source)
        };
        let mut request = request.clone();
        if !request.is_pinned
            && let Some(installed) = installed::all(env).into_iter().find(is_wanted)
        {
            if !self.options.update && request.libraries.is_subset(&installed.libraries) {
                return Unpacked::earlier(installed, None);
            }
            // Builds will prefer the new toolchain, so it must have all that the old one has.
            request.libraries.extend(installed.libraries);
        }

        let clients = self.store.clients(env)?;
        let set = self.choose_files(&request, &clients, reporter)?;
        let folder = self.store.folder_of(&set);
        if let Some(installed) = Installed::read(&folder) {
            clients.report_passed_over(reporter);
            return Unpacked::earlier(installed, Some(set));
        }
        self.require_network()?;
        let new_folder = self.store.create(&folder)?;
        let name = format!("{}@{}", set.component, set.version);
        let count = text::count(set.files.len(), "package");
        reporter.status("Installing", format!("{name}: {count} from {}", set.source));
        let contents = wait::for_download(&name, &clients.folder, reporter, || {
            route::unpack(&set, &folder, &clients)
        });
        clients.report_passed_over(reporter);
        let ToolchainPaths { compiler, licences } = contents.map_err(|error| {
            if self.lock.sets.contains(&set) && error.kind() == ErrorKind::Input {
                error.help("if the locked files are gone for good, `--update` locks today's")
            } else {
                error
            }
        })?;
        let installed = Installed {
            component: set.component,
            version: set.version.clone(),
            source: set.source.clone(),
            libraries: set.libraries.clone(),
            folder,
            compiler,
            host_compiler: None,
            licences: licences.to_owned(),
        };
        Ok(Unpacked {
            installed,
            set: Some(set),
            new_folder: Some(new_folder),
        })
    }

    fn choose_files(
        &self,
        request: &ToolchainRequest,
        clients: &Clients<'_>,
        reporter: &mut dyn Reporter,
    ) -> Result<PackageSet> {
        let mut request = request.clone();
        if request.is_pinned {
            let locked = self.lock.find(request.component, request.release);
            let locked = locked.filter(|set| {
                !self.options.update && route::allows(self.options.route, &request, &set.source)
            });
            match locked {
                Some(set) if set.libraries == request.libraries => return Ok(set.clone()),
                _ if self.options.locked => return Err(not_locked(&request)),
                // Other libraries are no reason to move to a newer release.
                Some(set) => {
                    request.release = Version::parse_start(&set.version).map(Release::from)
                }
                None => {}
            }
        }
        self.require_network()?;
        route::resolve(&request, self.options.route, clients, reporter)
    }

    fn require_network(&self) -> Result<()> {
        if fetch::is_offline(self.probe.env) {
            return Err(Error::input(
                "it must be downloaded, and this run is offline",
            ));
        }
        Ok(())
    }

    fn self_test(&self, installed: &Installed) -> Result<()> {
        let Component::Gpu(backend) = installed.component else {
            return Ok(());
        };
        let candidate = Candidate::installed(installed, "being installed");
        (toolchain::vendor(backend).load)(&candidate, None, self.probe)?.self_test(self.probe)
    }

    /// Writes a tested toolchain's receipt, and adds its files to the lock.
    fn accept(
        &mut self,
        unpacked: Unpacked,
        request: &ToolchainRequest,
        reporter: &mut dyn Reporter,
    ) -> Result<Installed> {
        let Unpacked {
            installed,
            set,
            new_folder,
        } = unpacked;
        if let Some(folder) = &new_folder {
            folder.seal()?;
        }
        installed.write_receipt()?;
        let place = installed.folder.display();
        if new_folder.is_some() {
            let size = text::bytes(files::size_of(&installed.folder));
            reporter.status(
                "Installed",
                format!("{} ({size}) in {place}", installed.name()),
            );
            reporter.status(
                "Licences",
                installed
                    .folder
                    .join(&installed.licences)
                    .display()
                    .to_string(),
            );
        } else {
            reporter.status("Fresh", format!("{} in {place}", installed.name()));
        }
        if let Some(set) = set.filter(|_| request.is_pinned) {
            let replaced = self.lock.find(request.component, request.release).cloned();
            self.lock
                .sets
                .retain(|each| Some(each) != replaced.as_ref());
            self.lock.sets.push(set);
        }
        Ok(installed)
    }
}

/// What a route has put into a toolchain's folder.
struct ToolchainPaths {
    compiler: PathBuf,
    /// A pattern for the licences, below the folder.
    licences: &'static str,
}

fn not_locked(request: &ToolchainRequest) -> Error {
    let option = match request.component {
        Component::Gcc => " --host-compiler",
        Component::Gpu(_) => "",
    };
    Error::input(format!(
        "{} needs an entry for {request} on {}, and `--locked` forbids that",
        Lock::FILE_NAME,
        crate::manifest::lock::this_host()
    ))
    .help(format!(
        "run `cargo gpu-build toolchain install{option}` on such a machine, and commit the file"
    ))
}
