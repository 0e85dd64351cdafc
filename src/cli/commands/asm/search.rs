//! Finds the kernels of one target that match a name, and compiles few sources to do so.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use gpu_bundle::Target;

use crate::image::kernels::Kernel;
use crate::pipeline::goals::{self, CompiledImage};
use crate::pipeline::{Options, PlannedPackage};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::targets::ptx_of;

pub struct Search<'a> {
    pub package: PlannedPackage<'a>,
    pub options: Options,
    pub target: Target,
    pub wants_ptx: bool,
}

/// A position among some images, and one among that image's kernels.
pub struct Found {
    pub image: usize,
    pub kernel: usize,
}

/// How well a name fits a kernel. Only the best fits count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Part,
    /// The name is the kernel's own, apart from its namespace, template arguments and parameters.
    Name,
    Symbol,
}

impl Search<'_> {
    /// Only a compiler knows a source's kernels. The sources' texts just decide which are compiled
    /// first, and the others follow unless a kernel has been found.
    pub fn find(
        &self,
        name: &str,
        reporter: &mut dyn Reporter,
    ) -> Result<(Vec<CompiledImage>, Vec<Found>)> {
        let plan = &self.package.plan;
        let units = plan.units().filter(|unit| unit.target == self.target);
        let mut sources = BTreeSet::from_iter(units.map(|unit| unit.source.clone()));
        let (file, name) = split_file(name);
        sources.retain(|source| file.is_none_or(|file| source.ends_with(file)));
        let word = telling_word(name);
        let mentions = |source: &Arc<Path>| {
            fs_err::read(plan.root.join(source))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains(&word))
        };
        let (likely, rest): (Vec<_>, Vec<_>) = sources.into_iter().partition(mentions);
        let (mut images, mut found) = (Vec::new(), Vec::new());
        for sources in [likely, rest] {
            if found.is_empty() && !sources.is_empty() {
                images.extend(self.compile(&self.package, &sources, reporter)?);
                found = best_fits(name, &images);
            }
        }
        Ok((images, found))
    }

    /// The same image with line information.
    pub fn with_lines(
        &self,
        image: &CompiledImage,
        reporter: &mut dyn Reporter,
    ) -> Result<Vec<CompiledImage>> {
        let mut package = self.package.clone();
        package.config.tuning.has_line_info = true;
        // With line information, nvcc's plain command makes the cubin, and leaves no PTX.
        if image.target != self.target {
            package = self.with_ptx_listed(&package, image.target)?;
        }
        self.compile(&package, std::slice::from_ref(&image.source), reporter)
    }

    fn compile(
        &self,
        package: &PlannedPackage<'_>,
        sources: &[Arc<Path>],
        reporter: &mut dyn Reporter,
    ) -> Result<Vec<CompiledImage>> {
        let target = (ptx_of(self.target).filter(|_| self.wants_ptx)).unwrap_or(self.target);
        let mut compile = |package: &PlannedPackage<'_>, sources: &[Arc<Path>]| {
            let selected = sources.iter().map(|it| (it.clone(), target)).collect();
            goals::images(package, selected, &self.options, reporter)
        };
        let mut images = compile(package, sources)?;
        if target != self.target {
            // The list may name this PTX too, and then two jobs have it.
            images.dedup_by(|a, b| a.source == b.source && a.bytes == b.bytes);
            let mut without = sources.to_vec();
            without.retain(|source| images.iter().all(|it| it.source != *source));
            if !without.is_empty() {
                images.extend(compile(&self.with_ptx_listed(package, target)?, &without)?);
            }
        }
        Ok(images)
    }

    /// Adds the target's PTX to the list, provided that it gets the target's settings.
    fn with_ptx_listed<'p>(
        &self,
        package: &PlannedPackage<'p>,
        ptx: Target,
    ) -> Result<PlannedPackage<'p>> {
        let listed = package.with_targets(&package.list.targets | &[ptx].into())?;
        let settings = |target: Target| {
            let units = listed
                .plan
                .units()
                .filter(move |unit| unit.target == target);
            units.map(|unit| (&unit.source, &unit.settings))
        };
        if let Some((source, _)) =
            settings(self.target).find(|own| !settings(ptx).any(|it| it == *own))
        {
            return Err(Error::input(format!(
                "cannot show the PTX of {}: the manifest's rules give {ptx} other settings for {}",
                self.target,
                source.display()
            )));
        }
        Ok(listed)
    }
}

/// Splits `FILE:NAME`. The colons of a C++ name come in pairs.
fn split_file(name: &str) -> (Option<&str>, &str) {
    match name.split_once(':') {
        Some((file, rest)) if !rest.starts_with(':') => (Some(file), rest),
        _ => (None, name),
    }
}

/// The part of a name that a source is most likely to spell: its last word before any arguments.
fn telling_word(name: &str) -> String {
    let name =
        crate::image::demangle(name, &Default::default()).replace("(anonymous namespace)", "");
    let head = name.split(['<', '(']).next().unwrap_or_default();
    text::identifiers(head)
        .last()
        .unwrap_or_default()
        .to_owned()
}

fn best_fits(name: &str, images: &[CompiledImage]) -> Vec<Found> {
    let mut all = Vec::new();
    for (image, it) in images.iter().enumerate() {
        let fits = it
            .kernels
            .iter()
            .map(|kernel| fit(name, kernel))
            .enumerate();
        all.extend(fits.filter_map(|(kernel, fit)| Some((fit?, Found { image, kernel }))));
    }
    let best = all.iter().map(|(fit, _)| *fit).max();
    all.into_iter()
        .filter(|it| Some(it.0) == best)
        .map(|it| it.1)
        .collect()
}

fn fit(name: &str, kernel: &Kernel) -> Option<Fit> {
    let without_spaces = |text: &str| text.replace(' ', "");
    let demangled = kernel.demangled();
    if kernel.name == name {
        Some(Fit::Symbol)
    } else if telling_word(&demangled) == name {
        Some(Fit::Name)
    } else {
        let is_part = without_spaces(&demangled).contains(&without_spaces(name));
        (is_part || (name.starts_with("_Z") && kernel.name.starts_with(name))).then_some(Fit::Part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_no_file() {
        assert_eq!(split_file("ns::k"), (None, "ns::k"));
        assert_eq!(split_file("a/b.cu:ns::k"), (Some("a/b.cu"), "ns::k"));
    }

    #[test]
    fn a_whole_name_fits_better_than_a_part() {
        // This is `void ns::gemm<float, 4>(float*)`.
        let kernel = Kernel {
            name: "_ZN2ns4gemmIfLi4EEEvPf".to_owned(),
            ..Kernel::default()
        };
        for (name, expected) in [
            ("_ZN2ns4gemmIfLi4EEEvPf", Some(Fit::Symbol)),
            ("gemm", Some(Fit::Name)),
            ("gem", Some(Fit::Part)),
            ("gemm<float,4>", Some(Fit::Part)),
            ("gemm<float, 8>", None),
        ] {
            assert_eq!(fit(name, &kernel), expected, "{name}");
            assert!("gemm".starts_with(&telling_word(name)), "{name}");
        }
        let name = "__nv_static_19__1adac003_4_l_cu_go__Z4fillPi".to_owned();
        assert_eq!(fit("fill", &Kernel { name, ..kernel }), Some(Fit::Name));
    }
}
