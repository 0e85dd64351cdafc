//! `inspect --against`: what has changed in each kernel since an earlier build, worst first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpu_bundle::Target;

use super::tables::{NAME_WIDTH, figure};
use super::{assumed, keep_kernels};
use crate::cli::args::Inspect;
use crate::cli::binaries;
use crate::cli::output::json::{InspectedKernel, Message};
use crate::cli::output::{Columns, Terminal, cut};
use crate::image::inspect::{Depth, GpuCode};
use crate::image::kernels::Kernel;
use crate::image::nvidia;
use crate::image::occupancy::{Assumed, Occupancy};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// The figures, from the one that costs the most speed to the one that costs the least.
const FIGURES: [&str; 7] = [
    "spills",
    "occupancy",
    "stack",
    "regs",
    "scalar regs",
    "shared",
    "size",
];
const SPILLS: usize = 0;
const OCCUPANCY: usize = 1;

#[derive(Clone, Copy, PartialEq)]
struct Figure {
    value: Option<u64>,
    /// Whether the kernel may use more than its image records.
    may_be_more: bool,
}

/// One kernel of one image.
#[derive(Clone)]
struct Side<'a> {
    module: &'a str,
    target: Target,
    kernel: &'a Kernel,
    occupancy: Option<Occupancy>,
}

enum Change<'a> {
    Both { before: Side<'a>, now: Side<'a> },
    Added(Side<'a>),
    Removed(Side<'a>),
}

/// The kernels of one name and target. Several modules may each have one.
type Namesakes<'a> = BTreeMap<(Target, String), Vec<Side<'a>>>;

pub fn read(
    inputs: &[PathBuf],
    targets: Option<&BTreeSet<Target>>,
    parts_of_names: &[String],
    terminal: &mut Terminal,
) -> Result<Vec<GpuCode>> {
    let mut all = Vec::new();
    for input in inputs {
        let mut has_images = false;
        binaries::for_each(input, terminal, |found, _| {
            has_images |= found.contents.images().next().is_some();
            let mut contents = found.read(targets.map_or(Depth::Kernels, Depth::KernelsOf))?;
            keep_kernels(&mut contents, parts_of_names);
            all.push(contents);
            Ok(())
        })?;
        if !has_images {
            return Err(Error::input(format!(
                "{} holds no GPU code",
                input.display()
            )));
        }
    }
    // A bundle knows its modules' names, so its kernels come before their copies in other files.
    all.sort_by_key(|contents| contents.lists.is_empty());
    Ok(all)
}

pub fn show(
    old: &[GpuCode],
    new: &[GpuCode],
    options: &Inspect,
    terminal: &mut Terminal,
) -> Result<()> {
    let (mut old, mut new) = (
        by_name(old, assumed(options)),
        by_name(new, assumed(options)),
    );
    let targets = |side: &Namesakes<'_>| BTreeSet::from_iter(side.keys().map(|(it, _)| *it));
    let (had, has) = (targets(&old), targets(&new));
    let (common, lone) = (&had & &has, &had ^ &has);
    if !had.is_empty() && !has.is_empty() {
        if common.is_empty() {
            let error = Error::input("the two builds have no target in common");
            return Err(error.note(format!("the earlier one has {}", text::short_list(had))));
        }
        if !lone.is_empty() {
            terminal.warn(format!(
                "only one of the two builds has {}",
                text::short_list(lone)
            ));
        }
        old.retain(|(target, _), _| common.contains(target));
        new.retain(|(target, _), _| common.contains(target));
    }

    let built = BTreeSet::from_iter(new.values().flatten().map(|it| it.module));
    let mut changes = pair(old, new);
    // `--module` has not removed the kernels that it leaves out.
    if !options.tuning.modules.is_empty() {
        changes.retain(|it| built.contains(it.latest().module));
    }
    let total = changes.len();
    changes.retain(
        |it| !matches!(it, Change::Both { before, now } if before.figures() == now.figures()),
    );
    changes.sort_by_key(|it| Reverse(it.harm()));
    for change in &changes {
        let (before, now) = change.sides();
        terminal.json(Message::Change {
            module: change.latest().module,
            target: change.latest().target,
            before: before.map(Side::described),
            now: now.map(Side::described),
        });
    }
    if !changes.is_empty() {
        let header = ["module", "target", "kernel", "change"]
            .iter()
            .chain(&FIGURES);
        let mut rows = vec![text::strings(header)];
        rows.extend(changes.iter().map(Change::row));
        terminal.table(rows, Columns::keys(&[0, 1, 2]).truncating(2));
    }
    let summary = format!(
        "{} of {} changed",
        changes.len(),
        text::count(total, "kernel")
    );
    terminal.conclude("Compared", &summary);
    Ok(())
}

/// A folder from `dist` or `target/gpu` has each kernel in several files. Such copies count once.
fn by_name(files: &[GpuCode], assumed: Assumed) -> Namesakes<'_> {
    let mut all = Namesakes::new();
    for file in files {
        let mut own = Namesakes::new();
        for (module, image) in file.images() {
            for kernel in &image.kernels {
                let key = (nvidia::as_recorded(image.target), kernel.lasting_name());
                let side = Side {
                    module,
                    target: image.target,
                    kernel,
                    occupancy: Occupancy::of(kernel, image.target, assumed),
                };
                if !all
                    .get(&key)
                    .into_iter()
                    .flatten()
                    .any(|it| it.figures() == side.figures())
                {
                    own.entry(key).or_default().push(side);
                }
            }
        }
        for (key, sides) in own {
            all.entry(key).or_default().extend(sides);
        }
    }
    all
}

/// Namesakes are paired by their modules. A library's containers have only numbers in a file, so the
/// rest are paired in their order.
fn pair<'a>(mut old: Namesakes<'a>, new: Namesakes<'a>) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for (key, sides) in new {
        let earlier = old.entry(key).or_default();
        let mut unpaired = Vec::new();
        for now in sides {
            match earlier.iter().position(|it| it.module == now.module) {
                Some(at) => changes.push(Change::Both {
                    before: earlier.remove(at),
                    now,
                }),
                None => unpaired.push(now),
            }
        }
        changes.extend(unpaired.into_iter().map(|now| match earlier.is_empty() {
            true => Change::Added(now),
            false => Change::Both {
                before: earlier.remove(0),
                now,
            },
        }));
    }
    changes.extend(old.into_values().flatten().map(Change::Removed));
    changes
}

impl<'a> Side<'a> {
    fn described(&self) -> Box<InspectedKernel<'a>> {
        Box::new(InspectedKernel::new(self.kernel, self.occupancy.clone()))
    }

    /// In the order of [`FIGURES`].
    fn figures(&self) -> [Figure; 7] {
        let (kernel, details) = (self.kernel, &self.kernel.details);
        [
            (kernel.spill_bytes, details.has_unrecorded_spills),
            (self.occupancy.as_ref().map(|it| it.percent), false),
            (kernel.stack_bytes, details.has_dynamic_stack),
            (kernel.registers, false),
            (kernel.scalar_registers, false),
            (kernel.shared_bytes, false),
            (details.code_bytes, false),
        ]
        .map(|(value, may_be_more)| Figure { value, may_be_more })
    }
}

impl Figure {
    /// A figure that may be more counts as larger than any that is exact.
    fn growth_since(self, before: Self) -> i128 {
        let known = (self.value.zip(before.value)).map(|(a, b)| i128::from(a) - i128::from(b));
        let unknown = i128::from(self.may_be_more) - i128::from(before.may_be_more);
        known.unwrap_or(0) + unknown * i128::from(u64::MAX)
    }

    fn shown(self, unit: &str) -> String {
        match self.may_be_more {
            true => format!("{}+", self.value.unwrap_or(0)),
            false => figure(self.value.map(|it| format!("{it}{unit}"))),
        }
    }
}

impl<'a> Change<'a> {
    fn sides(&self) -> (Option<&Side<'a>>, Option<&Side<'a>>) {
        match self {
            Self::Both { before, now } => (Some(before), Some(now)),
            Self::Added(now) => (None, Some(now)),
            Self::Removed(before) => (Some(before), None),
        }
    }

    fn latest(&self) -> &Side<'a> {
        match self {
            Self::Both { now: side, .. } | Self::Added(side) | Self::Removed(side) => side,
        }
    }

    /// How much worse each figure has become. Of a new kernel, only the spills count.
    fn harm(&self) -> [i128; 7] {
        let mut harm = [0; 7];
        match self {
            Self::Both { before, now } => {
                let (before, now) = (before.figures(), now.figures());
                harm = std::array::from_fn(|at| now[at].growth_since(before[at]));
                harm[OCCUPANCY] = -harm[OCCUPANCY];
            }
            Self::Added(now) => harm[SPILLS] = now.kernel.spill_bytes.unwrap_or(0).into(),
            Self::Removed(_) => {}
        }
        harm
    }

    fn row(&self) -> Vec<String> {
        let latest = self.latest();
        let word = match self {
            Self::Added(_) => "added",
            Self::Removed(_) => "removed",
            Self::Both { .. } if self.harm() > [0; 7] => "worse",
            Self::Both { .. } if self.harm() < [0; 7] => "better",
            Self::Both { .. } => "unknown",
        };
        let name = cut(&latest.kernel.demangled(), NAME_WIDTH);
        let mut row = text::strings([latest.module, &latest.target.to_string(), &name, word]);
        let earlier = self.sides().0.unwrap_or(latest).figures();
        for (at, (before, now)) in earlier.into_iter().zip(latest.figures()).enumerate() {
            let unit = if at == OCCUPANCY { "%" } else { "" };
            row.push(match before == now {
                true => now.shown(unit),
                false => format!("{} → {}", before.shown(unit), now.shown(unit)),
            });
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spills_that_may_have_moved_into_a_function_are_no_gain() {
        let [exact, open] = [(28, false), (0, true)].map(|(value, may_be_more)| Figure {
            value: Some(value),
            may_be_more,
        });
        assert!(open.growth_since(exact) > 0);
        assert_eq!([exact.shown(""), open.shown("")], ["28", "0+"]);
    }
}
