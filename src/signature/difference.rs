//! Compares two signatures whose types are keyed by their names in C++.
//!
//! The `known` side is the file of bindings, or an earlier target. The `seen` side is what a
//! compiler has just described, and may tell less: nvcc gives an enum with a stated base as that
//! integer, and does not define a struct that is never read.

use std::collections::BTreeSet;

use super::{
    AGAIN, Definition, Enumerators, Enums, Function, HOLDING, Member, Obstacle, Parameter, Place,
    Scalar, Signature, Style, Type, Types,
};
use crate::support::text;

/// The types that have other names on the two sides, if nothing else differs.
pub type Verdict = Result<BTreeSet<Renamed>, Difference>;

/// The first place in which two signatures differ, and what each has there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// The start of a clause, such as "`tile.rows` is".
    pub subject: String,
    pub known: String,
    pub seen: String,
}

/// A type that has the same structure on both sides, and another name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Renamed {
    pub known: String,
    pub seen: String,
}

pub struct Comparison<'a> {
    known: &'a Types,
    seen: &'a Types,
    /// The enums that an integer of `seen` may stand for.
    hidden_enums: &'a Enums,
    style: Style,
    /// Whether `seen` is a fallback, which may do without the headers of the types it points to.
    is_fallback: bool,
    /// The places still to compare, such as `tile.rows`, with both sides' types there.
    pending: Vec<(String, Type, Type)>,
    /// The pairs of named types that have been met, since a struct may point to itself.
    visited: BTreeSet<(String, String)>,
    renamed: BTreeSet<Renamed>,
}

impl<'a> Comparison<'a> {
    pub fn on_device(known: &'a Types, seen: &'a Types, hidden_enums: &'a Enums) -> Self {
        Self {
            known,
            seen,
            hidden_enums,
            style: Style::KernelMessage,
            is_fallback: false,
            pending: Vec::new(),
            visited: BTreeSet::new(),
            renamed: BTreeSet::new(),
        }
    }

    pub fn on_host(known: &'a Types, seen: &'a Types) -> Self {
        static NO_ENUMS: Enums = Enums::new();
        Self {
            style: Style::Library,
            ..Self::on_device(known, seen, &NO_ENUMS)
        }
    }

    pub fn with_fallback(known: &'a Types, seen: &'a Types) -> Self {
        Self {
            is_fallback: true,
            ..Self::on_host(known, seen)
        }
    }

    pub fn kernels(mut self, known: &Signature, seen: &Signature) -> Verdict {
        self.add_parameters(&known.parameters, &seen.parameters)?;
        self.run()
    }

    pub fn functions(mut self, known: &Function, seen: &Function) -> Verdict {
        let arity = |it: &Function| if it.is_variadic { "" } else { "not " };
        let [ours, theirs] = [known, seen].map(|it| format!("{}variadic", arity(it)));
        same("it is", ours, theirs)?;
        let results = (known.result.clone(), seen.result.clone());
        self.pending
            .push(("return".to_owned(), results.0, results.1));
        self.add_parameters(&known.parameters, &seen.parameters)?;
        self.run()
    }

    /// `place` is what a message calls the value.
    pub fn values(mut self, place: &str, known: &Type, seen: &Type) -> Verdict {
        self.pending
            .push((place.to_owned(), known.clone(), seen.clone()));
        self.run()
    }

    fn add_parameters(
        &mut self,
        known: &[Parameter],
        seen: &[Parameter],
    ) -> Result<(), Difference> {
        let pairs = known.iter().zip(seen);
        // A fallback that ignores its parameters often leaves them without names.
        let has_moved = |(ours, theirs): (&Parameter, &Parameter)| {
            ours.name != theirs.name && known.iter().any(|other| other.name == theirs.name)
        };
        if !self.is_fallback || known.len() != seen.len() || pairs.clone().any(has_moved) {
            let [ours, theirs] = [known, seen]
                .map(|list| format!("({})", text::list(list.iter().map(|each| &each.name))));
            same("its parameters are", ours, theirs)?;
        }
        for (ours, theirs) in pairs.rev() {
            self.pending
                .push((ours.name.clone(), ours.ty.clone(), theirs.ty.clone()));
        }
        Ok(())
    }

    fn run(mut self) -> Verdict {
        while let Some((place, known, seen)) = self.pending.pop() {
            if !self.compare(&place, &known, &seen)? {
                return Err(Difference {
                    subject: match place.as_str() {
                        "return" => "its result is".to_owned(),
                        _ => format!("`{place}` is"),
                    },
                    known: describe(&known, self.known, self.style),
                    seen: describe(&seen, self.seen, self.style),
                });
            }
        }
        Ok(self.renamed)
    }

    /// Returns whether the types agree. An error is a difference that has its own words.
    fn compare(&mut self, place: &str, known: &Type, seen: &Type) -> Result<bool, Difference> {
        use Definition::{Enum, Incomplete, Opaque, Struct};
        let size = |types: &Types, ty: &Type| types.layout_of(ty).map(|layout| layout.size);
        let have_one_size = size(self.known, known) == size(self.seen, seen);
        let names = (known.to_string(), seen.to_string());
        let have_one_name = may_be_one_name(&names.0, &names.1);
        let (ours, theirs) = match (self.known.get(known), self.seen.get(seen)) {
            (_, Some(Opaque(_, Obstacle::Undescribed, members))) if members.is_empty() => {
                return Ok(have_one_size);
            }
            (Some(Enum(_, ours)), None)
                if have_one_size && is_integer(seen) && self.style != Style::Library =>
            {
                return self.compare_with_hidden_enum(place, &names.0, ours);
            }
            (Some(ours), Some(theirs)) => (ours, theirs),
            _ => return self.compare_unnamed(place, known, seen),
        };
        let agree = match (ours, theirs) {
            (Incomplete(_), _) | (_, Incomplete(_)) => have_one_name,
            (Struct(..), Struct(..) | Opaque(_, Obstacle::Undescribed, _))
            | (Opaque(..), Opaque(..)) => have_one_size,
            (Opaque(_, obstacle, _), Struct(..)) => have_one_size && obstacle.may_hide_a_struct(),
            // Equal values have equal bytes, whichever sign each compiler gives their base.
            (Enum(_, ours), Enum(_, theirs)) => {
                same_values(place, ours, theirs)?;
                have_one_size
            }
            _ => false,
        };
        // Rust allocates what a library's function gets, so it must align that enough.
        if let (Some(ours), Some(theirs)) = (ours.layout(), theirs.layout())
            && agree
            && self.style == Style::Library
            && ours.align < theirs.align
        {
            let subject = format!("the alignment of `{place}` is");
            same(&subject, ours.align.to_string(), theirs.align.to_string())?;
        }
        let are_structs = matches!((ours, theirs), (Struct(..), Struct(..)));
        if (agree || are_structs)
            && self.visited.insert(names.clone())
            && let (Some(ours), Some(theirs)) = (ours.members(), theirs.members())
        {
            let split = |members: Vec<Member>| -> (Vec<_>, Vec<_>) {
                members
                    .into_iter()
                    .partition(|each| each.virtual_base.is_none())
            };
            let [ours, theirs] = [ours, theirs].map(split);
            self.add_members(place, ours.0, theirs.0)?;
            self.add_members(place, ours.1, theirs.1)?;
        }
        // A type that nvcc could not describe is named after a typedef, or not at all.
        if !have_one_name && !matches!(ours, Opaque(_, Obstacle::Undescribed, _)) {
            let (known, seen) = names;
            self.renamed.insert(Renamed { known, seen });
        }
        Ok(agree)
    }

    fn compare_with_hidden_enum(
        &self,
        place: &str,
        name: &str,
        values: &Enumerators,
    ) -> Result<bool, Difference> {
        let hidden = self.hidden_enums;
        if let Some(theirs) = hidden.get(name) {
            return same_values(place, values, theirs).map(|()| true);
        }
        // nvcc defines no enum that has no values. One in a template has none until a value is used.
        let may_be_undefined = values.is_empty() || name.contains('<');
        Ok(may_be_undefined || hidden.values().any(|theirs| theirs == values))
    }

    fn compare_unnamed(
        &mut self,
        place: &str,
        known: &Type,
        seen: &Type,
    ) -> Result<bool, Difference> {
        use Type::{Array, Pointer, Void};
        match (known, seen) {
            (Void, Void) => Ok(true),
            (Type::Scalar { scalar: a, .. }, Type::Scalar { scalar: b, .. }) => {
                Ok(a.underlying() == b.underlying())
            }
            (
                Pointer { is_const, to: a },
                Pointer {
                    is_const: other,
                    to: b,
                },
            ) => {
                let stands_in = self.is_fallback && may_stand_in(b, a);
                Ok(is_const == other && (stands_in || self.compare(place, a, b)?))
            }
            (Type::Function(a), Type::Function(b)) => {
                let shape = |it: &Function| (it.parameters.len(), it.is_variadic);
                let mut agree = shape(a) == shape(b);
                for (a, b) in a.types().zip(b.types()) {
                    agree = agree && self.compare(place, a, b)?;
                }
                Ok(agree)
            }
            (
                Array { length, of: a },
                Array {
                    length: other,
                    of: b,
                },
            ) => Ok(length == other && self.compare(place, a, b)?),
            _ => Ok(false),
        }
    }

    /// A base that has taken another's place is a difference. Any other may only have a new name.
    fn compare_bases(
        &mut self,
        place: &str,
        known: &[Member],
        seen: &[Member],
    ) -> Result<(), Difference> {
        let known_classes: BTreeSet<_> = known.iter().flat_map(Member::classes).collect();
        for (ours, theirs) in known.iter().zip(seen) {
            for (known, seen) in ours.classes().into_iter().zip(theirs.classes()) {
                if known != seen && known_classes.contains(seen) {
                    return Err(Difference {
                        subject: format!("`{place}.{}` belongs to", ours.name),
                        known: format!("`{known}`"),
                        seen: format!("`{seen}`"),
                    });
                }
                if !may_be_one_name(known, seen) {
                    let (known, seen) = (known.clone(), seen.clone());
                    self.renamed.insert(Renamed { known, seen });
                }
            }
        }
        Ok(())
    }

    fn add_members(
        &mut self,
        place: &str,
        mut known: Vec<Member>,
        mut seen: Vec<Member>,
    ) -> Result<(), Difference> {
        // Where places are not known, the order stands for them. Where they are, it means nothing.
        let are_placed = known.iter().chain(&seen).all(|each| each.place.is_some());
        let list = |members: &mut [Member]| {
            // The order of virtual bases decides where each starts.
            if are_placed && members.iter().all(|each| each.virtual_base.is_none()) {
                members.sort_by_key(|each| (each.place.map(Place::first_bit), each.name.clone()));
            }
            let spell = |member: &Member| match member.place.filter(|_| are_placed) {
                Some(place) => format!("{} at {place}", member.name),
                None => member.name.clone(),
            };
            format!("({})", text::list(members.iter().map(spell)))
        };
        let subject = format!("the fields of `{place}` are");
        same(&subject, list(&mut known), list(&mut seen))?;
        self.compare_bases(place, &known, &seen)?;
        for (ours, theirs) in known.into_iter().zip(seen).rev() {
            // nvcc gives a bit-field of `bool` as one of `unsigned char`.
            let is_bit_field = matches!(ours.place.or(theirs.place), Some(Place::Bits { .. }));
            let as_nvcc = |ty: Type| match ty {
                Type::Scalar {
                    scalar: Scalar::Bool,
                    ..
                } if is_bit_field => Scalar::U8.into(),
                other => other,
            };
            if let (Some(known), Some(seen)) = (ours.ty.map(as_nvcc), theirs.ty.map(as_nvcc)) {
                self.pending
                    .push((format!("{place}.{}", ours.name), known, seen));
            }
        }
        Ok(())
    }
}

/// Whether a fallback may point to `seen` in place of `known`: to `void` in place of anything, or to
/// an integer in place of a small float of its size.
fn may_stand_in(seen: &Type, known: &Type) -> bool {
    match (seen, known) {
        (Type::Void, _) => true,
        (Type::Scalar { scalar: bits, .. }, Type::Scalar { scalar: float, .. }) => {
            let is_small_float = float.size() <= 2 && !is_integer(known);
            is_small_float && Scalar::integer(float.size(), false) == Some(*bits)
        }
        _ => false,
    }
}

/// Whether two compilers, or two releases of a library, may give one type these two names.
fn may_be_one_name(known: &str, seen: &str) -> bool {
    let [known, seen] = [known, seen].map(|name| without_versions(name.trim_end_matches(AGAIN)));
    // Clang tells no namespace of a type that has no linkage.
    let ends_with = |long: &str, short: &str| long.ends_with(&format!("::{short}"));
    let is_unnamed = |name: &str| name.starts_with("unnamed") || name.contains("{unnamed");
    known == seen
        || ends_with(&known, &seen)
        || ends_with(&seen, &known)
        || (is_unnamed(&known) && is_unnamed(&seen))
        // A file need not say what a nameless type holds.
        || seen.split_once(HOLDING).is_some_and(|(name, _)| name == known)
}

/// Leaves out inline namespaces, such as `__4` and `THRUST_200802_SM_800_NS`.
fn without_versions(name: &str) -> String {
    let is_version = |part: &&str| {
        let word = part
            .strip_suffix("::")
            .filter(|word| text::is_identifier(word));
        word.is_some_and(|word| text::starts_with_any(word, &["_", "THRUST_", "CUB_"]))
    };
    let parts = name.split_inclusive("::");
    parts.filter(|part| !is_version(part)).collect()
}

fn same_values(place: &str, known: &Enumerators, seen: &Enumerators) -> Result<(), Difference> {
    let subject = format!("the enum of `{place}` has");
    same(&subject, only_in(known, seen), only_in(seen, known))
}

fn same(subject: &str, known: String, seen: String) -> Result<(), Difference> {
    if known == seen {
        return Ok(());
    }
    Err(Difference {
        subject: subject.to_owned(),
        known,
        seen,
    })
}

fn only_in(values: &[(String, i128)], others: &[(String, i128)]) -> String {
    let own = values.iter().filter(|value| !others.contains(value));
    let own = own.map(|(name, value)| format!("{name} = {value}"));
    format!("({})", text::short_list(own))
}

fn is_integer(ty: &Type) -> bool {
    matches!(ty, Type::Scalar { scalar, .. }
        if *scalar == Scalar::Bool
            || Scalar::integer(scalar.size(), scalar.is_signed()) == Some(scalar.underlying()))
}

fn describe(ty: &Type, types: &Types, style: Style) -> String {
    let inner = ty.innermost();
    let name = match ty {
        Type::Void => "()".to_owned(),
        _ => ty.in_rust(style, &str::to_owned),
    };
    let subject = if inner == ty {
        format!("`{name}` of")
    } else {
        format!("`{name}` with a `{inner}` of")
    };
    match (types.get(inner), types.layout_of(inner)) {
        (Some(Definition::Opaque(_, obstacle, _)), Some(layout)) => {
            format!("{subject} {} opaque bytes ({obstacle})", layout.size)
        }
        (Some(_), Some(layout)) => format!("{subject} {} bytes", layout.size),
        _ => format!("`{name}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_differ_only_as_compilers_and_releases_spell_it() {
        for (known, seen, expected) in [
            (
                "cuda::std::__4::array<int, 2>",
                "cuda::std::__5::array<int, 2>",
                true,
            ),
            ("thrust::THRUST_2_SM_800_NS::pair", "thrust::pair", true),
            ("Local", "ops::Local", true),
            ("opaque_16_align_16", "opaque_16_align_16 of f32", true),
            (
                "opaque_16_align_16 of i32",
                "opaque_16_align_16 of f32",
                false,
            ),
            ("left::Tile", "right::Tile", false),
            ("Length<Meters>", "Length<Feet>", false),
            ("Tile", "BigTile", false),
        ] {
            assert_eq!(may_be_one_name(known, seen), expected, "{known}");
        }
    }
}
