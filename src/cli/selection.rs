//! Which of the workspace's packages a command works on.

use super::cargo::{Package, Script, Workspace, config, requested_features};
use super::invocation::Invocation;
use crate::support::error::{Error, Result};
use crate::support::text;

impl Invocation<'_> {
    /// The selected packages that have kernels for us. Outside a workspace there are none.
    ///
    /// Files in `kernels/` are enough to count, with no other setup. But those files may be for
    /// another tool, as in a workspace that migrates one crate at a time. So such a package is
    /// skipped if other packages have opted in, or if it has a build script of its own and is not
    /// selected alone.
    pub fn kernel_packages(&self) -> Result<Vec<&Package>> {
        if !Workspace::exists(&self.options.cargo) {
            return Ok(Vec::new());
        }
        let workspace = self.workspace()?;
        let mut packages = workspace.selected(&self.options.cargo);
        let is_alone = packages.len() == 1;
        let needs_opt_in =
            !workspace.has_table && packages.iter().any(|package| package.has_opted_in());
        packages.retain(|package| match package.script {
            _ if package.has_opted_in() => true,
            Script::Other => is_alone && package.has_kernel_files(),
            Script::Ours | Script::None => !needs_opt_in && package.has_kernel_files(),
        });
        Ok(packages)
    }

    /// Like [`Self::kernel_packages`], for a command that runs cargo. A package that has not opted
    /// in is left to its own build script.
    pub fn kernel_packages_for_cargo(&self) -> Result<Vec<&Package>> {
        let mut packages = self.kernel_packages()?;
        packages.retain(|package| package.has_opted_in() || package.script == Script::None);
        Ok(packages)
    }

    /// Like [`Self::kernel_packages`], for a command that plans without cargo. It also checks the
    /// names of packages, features and the profile, as cargo would.
    pub fn packages_to_plan(&self) -> Result<Vec<&Package>> {
        self.check_package_names()?;
        self.check_feature_names()?;
        self.check_profile_name()?;
        let packages = self.kernel_packages()?;
        if packages.is_empty() {
            return Err(self.no_kernels());
        }
        Ok(packages)
    }

    pub fn one_package(&self, command: &str) -> Result<&Package> {
        match self.packages_to_plan()?[..] {
            [package] => Ok(package),
            ref several => {
                let names = text::list(several.iter().map(|package| &package.name));
                Err(Error::input(format!("`{command}` takes one package"))
                    .help(format!("choose with `-p` among {names}")))
            }
        }
    }

    /// A member that would be built if it were selected.
    pub fn any_kernel_package(&self) -> Option<&Package> {
        if !Workspace::exists(&self.options.cargo) {
            return None;
        }
        let mut members = self.workspace().ok()?.members.iter();
        members.find(|member| {
            member.has_opted_in() || (member.script == Script::None && member.has_kernel_files())
        })
    }

    pub fn no_kernels(&self) -> Error {
        let error = Error::input("no selected package has kernels");
        match self.any_kernel_package() {
            Some(member) => error.help(format!("select one, as with `-p {}`", member.name)),
            None => error.help("`cargo gpu-build init --arch LIST` sets a crate up"),
        }
    }

    fn check_package_names(&self) -> Result<()> {
        let members = &self.workspace()?.members;
        for spec in &self.options.cargo.packages.package {
            let is_pattern = spec.contains(['*', '?', '[']);
            if !is_pattern && !members.iter().any(|member| member.matches(spec)) {
                let names = members.iter().map(|member| &member.name);
                return Err(
                    Error::input(format!("the workspace has no package `{spec}`"))
                        .suggest(spec, names),
                );
            }
        }
        Ok(())
    }

    fn check_profile_name(&self) -> Result<()> {
        let options = &self.options.cargo;
        match &options.profile {
            Some(name)
                if !config::has_profile(
                    name,
                    &self.workspace()?.root,
                    self.env(),
                    &options.config,
                ) =>
            {
                Err(Error::input(format!(
                    "the profile `{}` is not defined",
                    name.escape_debug()
                )))
            }
            _ => Ok(()),
        }
    }

    fn check_feature_names(&self) -> Result<()> {
        let selected = self.workspace()?.selected(&self.options.cargo);
        let known: Vec<&str> = selected
            .iter()
            .flat_map(|package| package.features.keys())
            .map(String::as_str)
            .collect();
        for name in requested_features(&self.options.cargo.features) {
            if !name.contains('/') && !known.contains(&name) {
                let message = format!("no selected package has the feature `{name}`");
                return Err(Error::input(message).suggest(name, known));
            }
        }
        Ok(())
    }
}
