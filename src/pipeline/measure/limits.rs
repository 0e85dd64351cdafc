//! Compares each kernel's figures with the manifest's limits.

use std::collections::BTreeSet;

use gpu_bundle::Target;
use gpu_bundle::internal::Kind;

use super::Measured;
use crate::image::kernels::Kernel;
use crate::manifest::Located;
use crate::manifest::limits::Resource;
use crate::pipeline::PlannedPackage;
use crate::plan::limits::LimitRules;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

const MOST_NOTES: usize = 20;

/// A kernel that is over a limit, or is not known to be within it.
struct Breach<'a> {
    container: &'a str,
    kernel: &'a Kernel,
    target: Target,
    resource: Resource,
    figure: Option<u64>,
    limit: Located<u64>,
}

impl Measured {
    pub fn check_limits(
        &self,
        package: &PlannedPackage<'_>,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        if !package.manifest.has_limits() {
            return Ok(());
        }
        let rules = LimitRules::new(&package.manifest, &package.config, &self.toolkits)?;
        let (mut breaches, unchecked): (Vec<_>, Vec<_>) = (self.breaches(&rules).into_iter())
            .partition(|it| matches!(it.target.kind(), Kind::Amd(_) | Kind::Cubin(_)));
        if !unchecked.is_empty() {
            let keys = BTreeSet::from_iter(unchecked.iter().map(|it| it.resource));
            reporter.warn(format!(
                "{} cannot be checked for {}, since PTX becomes machine code only when the driver \
                 loads it",
                text::list(keys.iter().map(|it| format!("`{}`", it.key()))),
                text::list(BTreeSet::from_iter(unchecked.iter().map(|it| it.target)))
            ));
        }
        breaches.sort_by_key(|it| {
            let excess = it.figure.map(|figure| figure - it.limit.value);
            (it.resource, std::cmp::Reverse(excess))
        });
        let Some(worst) = breaches.first() else {
            return Ok(());
        };
        let hidden = breaches.len().saturating_sub(1 + MOST_NOTES);
        let others = breaches.iter().skip(1).take(MOST_NOTES);
        let error = Error::check(worst.sentence())
            .notes(others.map(Breach::sentence))
            .notes((hidden > 0).then(|| format!("and {hidden} more")))
            .help(format!(
                "to exempt some kernels, add a [[package.metadata.gpu.rule]] with their `sources` \
                 or `targets`, and another `{0}` or `{0} = false`",
                worst.resource.key()
            ));
        let error = match breaches.iter().any(Breach::is_in_a_call) {
            true => error.help(
                "AMD's compiler records only a kernel's own spills; mark the function that it \
                 calls `__forceinline__`, or limit that kernel with `max-stack` in place of \
                 `max-spills`",
            ),
            false => error,
        };
        Err(worst.limit.blame(error))
    }

    fn breaches(&self, rules: &LimitRules<'_>) -> Vec<Breach<'_>> {
        let mut breaches = Vec::new();
        for (container, origin) in self.code.containers.iter().zip(&self.origins) {
            let images = container.images.iter();
            for (target, kernel) in images.flat_map(|it| it.kernels.iter().map(|k| (it.target, k)))
            {
                // Several sources may instantiate one kernel, which must then suit them all.
                let mut broken = BTreeSet::new();
                let units = origin.units_of(&kernel.name, target);
                for (resource, Located { value, location }) in
                    units.iter().flat_map(|it| rules.of(it))
                {
                    let Some(value) = value else { continue };
                    let figure = figure(kernel, resource, value);
                    if figure.is_none_or(|figure| figure > value) && broken.insert(resource) {
                        breaches.push(Breach {
                            container: &container.name,
                            kernel,
                            target,
                            resource,
                            figure,
                            limit: Located { value, location },
                        });
                    }
                }
            }
        }
        breaches
    }
}

/// Returns `None` if the kernel is not known to be within `limit`, nor to be over it.
fn figure(kernel: &Kernel, resource: Resource, limit: u64) -> Option<u64> {
    match resource {
        Resource::Spills => {
            (kernel.spill_bytes).filter(|own| *own > limit || !kernel.details.has_unrecorded_spills)
        }
        Resource::Registers => kernel.registers,
        Resource::Stack => kernel
            .stack_bytes
            .filter(|_| !kernel.details.has_dynamic_stack),
        Resource::Shared => kernel.shared_bytes,
    }
}

impl Breach<'_> {
    fn is_in_a_call(&self) -> bool {
        (self.resource, self.figure) == (Resource::Spills, None)
            && self.kernel.details.has_unrecorded_spills
    }

    fn sentence(&self) -> String {
        let what = match (self.resource, self.figure) {
            _ if self.is_in_a_call() => "may spill in a function that is not inlined".to_owned(),
            (Resource::Spills, Some(bytes)) => format!("spills {bytes} bytes"),
            (Resource::Registers, Some(count)) => format!("uses {count} registers"),
            (Resource::Stack, Some(bytes)) => format!("uses {bytes} bytes of stack"),
            (Resource::Shared, Some(bytes)) => format!("uses {bytes} bytes of shared memory"),
            (Resource::Stack, None) => "has a stack of no fixed size".to_owned(),
            (_, None) => "cannot be measured".to_owned(),
        };
        format!(
            "the kernel `{}` of `{}` {what} on {}, and `{}` is {}",
            self.kernel.demangled(),
            self.container,
            self.target,
            self.resource.key(),
            self.limit.value
        )
    }
}
