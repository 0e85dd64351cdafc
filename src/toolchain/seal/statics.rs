//! Follows relocations to find the inline variables that belong to one copy of a kernel. Each copy
//! of the kernel needs its own copy of those.
//!
//! All other inline variables stay shared by the whole library, as a singleton must be.

use std::collections::{BTreeMap, BTreeSet};

use gpu_prebuilt::internal::{Linkage, Object, Symbol, is_standard_state};

use crate::image::agreement::Kernels;
use crate::image::demangle;
use crate::support::error::{Error, Result};
use crate::support::text;

/// The functions that a kernel's launch stub calls. They identify the stub of a `static` kernel,
/// which nvcc registers under a different name.
const LAUNCHES: [&str; 3] = ["cudaLaunchKernel", "__cudaLaunchKernel", "hipLaunchKernel"];
const GUARD: &str = "_ZGV";

/// What a library's objects do with their inline variables.
#[derive(Default)]
pub struct Statics(BTreeMap<String, Uses>);

/// How one variable is used. Code or data "reaches" a kernel if it refers to that kernel, directly
/// or through inline or `static` code and data.
#[derive(Default)]
struct Uses {
    reaches_kernel: bool,
    has_user_that_reaches: bool,
    has_other_user: bool,
}

/// A function or a variable, or what lies between two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Group(usize),
    Part { section: usize, start: usize },
}

struct Pieces<'a> {
    object: &'a Object<'a>,
    /// The section and offset at which each symbol starts and ends.
    bounds: BTreeSet<(usize, usize)>,
}

impl Statics {
    pub fn add(&mut self, object: &Object<'_>, kernels: &Kernels) -> Result<()> {
        let pieces = Pieces::new(object);
        let users = pieces
            .users()
            .ok_or_else(|| Error::compiler("the relocations of an object cannot be read"))?;
        let users_of = |piece: Piece| users.get(&piece).into_iter().flatten();
        let roots = object.symbols.iter().filter(|it| match it.linkage {
            Linkage::Undefined => text::starts_with_any(it.name, &LAUNCHES),
            _ => kernels.contains_key(it.name),
        });
        let mut pending: Vec<Piece> = roots.map(|it| pieces.of(it)).collect();
        let mut reaching = BTreeSet::new();
        while let Some(piece) = pending.pop() {
            if reaching.insert(piece) {
                pending.extend(users_of(piece));
            }
        }

        // GCC moves the rare paths of a function into a symbol of their own.
        let cold = object.symbols.iter().filter(|it| it.name.contains(".cold"));
        let cold = cold.filter(|it| object.group_of(it.section).is_none());
        let cold: BTreeSet<Piece> = cold.map(|it| pieces.of(it)).collect();
        for symbol in &object.symbols {
            let is_variable = symbol.linkage == Linkage::Inline && !symbol.is_function;
            if !is_variable || is_standard_state(symbol.name) {
                continue;
            }
            let piece = pieces.of(symbol);
            let uses = self.0.entry(symbol.name.to_owned()).or_default();
            uses.reaches_kernel |= reaching.contains(&piece);
            for user in users_of(piece).filter(|it| **it != piece && !cold.contains(it)) {
                uses.has_user_that_reaches |= reaching.contains(user);
                uses.has_other_user |= !reaching.contains(user);
            }
        }
        Ok(())
    }

    /// The variables that are duplicated with each copy of the code, together with their guards and
    /// initialisers.
    pub fn per_copy_variables(&self) -> BTreeSet<String> {
        let per_copy_variables = self.0.iter().filter(|(name, uses)| uses.is_per_copy(name));
        let with_helpers = |name: &String| {
            let helper = |start: &str| format!("{start}{}", encoding(name));
            [name.clone(), helper(GUARD), helper("_ZTH")]
        };
        per_copy_variables
            .flat_map(|(name, _)| with_helpers(name))
            .collect()
    }

    /// The shared variables that may hold a kernel's address, because code that reaches a kernel
    /// initialises them before `main`. GCC puts all of a source's initialisers into one function,
    /// so it is not possible to tell which variable gets the address.
    pub fn ambiguous(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, uses)| {
            let guard = self.0.get(&format!("{GUARD}{}", encoding(name)))?;
            let is_ambiguous =
                guard.has_user_that_reaches && !is_in_function(name) && !uses.is_per_copy(name);
            is_ambiguous.then_some(name.as_str())
        })
    }
}

impl Uses {
    /// An inlined function leaves no symbol, so its static variables are classified by the code
    /// that uses them.
    fn is_per_copy(&self, name: &str) -> bool {
        let has_owner =
            || is_in_function(name) || demangle(name, &Default::default()).contains('<');
        let is_special = text::starts_with_any(name, &[GUARD, "_ZT"]);
        self.reaches_kernel
            || (self.has_user_that_reaches && !self.has_other_user && !is_special && has_owner())
    }
}

fn is_in_function(variable: &str) -> bool {
    variable.starts_with("_ZZ")
}

/// How a variable's name is written within that of its guard.
fn encoding(variable: &str) -> String {
    match variable.strip_prefix("_Z") {
        Some(encoding) => encoding.to_owned(),
        None => format!("{}{variable}", variable.len()),
    }
}

impl<'a> Pieces<'a> {
    fn new(object: &'a Object<'a>) -> Self {
        let sized = object.symbols.iter().filter(|it| it.size > 0);
        let bounds = sized.flat_map(|it| {
            [it.offset, it.offset.saturating_add(it.size)].map(|offset| (it.section, offset))
        });
        Self {
            object,
            bounds: bounds.collect(),
        }
    }

    fn at(&self, section: usize, offset: usize) -> Piece {
        if let Some(group) = self.object.group_of(section) {
            return Piece::Group(group);
        }
        let bound = self
            .bounds
            .range((section, 0)..=(section, offset))
            .next_back();
        let start = bound.map_or(0, |(_, start)| *start);
        Piece::Part { section, start }
    }

    fn of(&self, symbol: &Symbol<'_>) -> Piece {
        self.at(symbol.section, symbol.offset)
    }

    /// The pieces that refer to each piece. Ordinary public symbols are left out, since they are
    /// never duplicated. Of the undefined symbols, only [`LAUNCHES`] count, and they form one
    /// piece.
    fn users(&self) -> Option<BTreeMap<Piece, BTreeSet<Piece>>> {
        let mut users: BTreeMap<Piece, BTreeSet<Piece>> = BTreeMap::new();
        for reference in self.object.references()? {
            let symbol = self.object.symbols.get(reference.symbol)?;
            let used = match symbol.linkage {
                Linkage::Local if symbol.size == 0 => reference.addends.map(|addend| {
                    self.at(symbol.section, symbol.offset.saturating_add_signed(addend))
                }),
                Linkage::Local | Linkage::Inline => [self.of(symbol); 2],
                Linkage::Undefined if text::starts_with_any(symbol.name, &LAUNCHES) => {
                    [self.of(symbol); 2]
                }
                Linkage::Undefined | Linkage::Strong | Linkage::Weak => continue,
            };
            let user = self.at(reference.section, reference.offset);
            for piece in used {
                users.entry(piece).or_default().insert(user);
            }
        }
        Some(users)
    }
}
