//! Decides whether Rust would pass a value in the same registers as C++.
//!
//! Equal sizes and offsets are not enough. A small struct travels in integer or floating-point
//! registers according to its members, and the Rust type has only bytes where C++ has a union or a
//! vector. The rules of both x86-64 and AArch64 must agree, so that the bindings are the same on
//! every machine.

use std::collections::BTreeSet;

use super::entry::{Copying, DebugEntries, DebugEntry, Id, NumberKind, Tag};
use crate::signature::{
    DEEPEST_TYPE, Definition, HOLDING, POINTER_BYTES, Scalar, Type, Types, Unbindable,
};

/// Every larger value is passed in memory, whatever it holds.
const LARGEST_IN_REGISTERS: u64 = 64;
/// Every larger value that holds an integer is passed in memory.
const LARGEST_WITH_INTEGERS: u64 = 16;

/// A part of a value that has no parts itself.
struct Leaf {
    offset: u64,
    size: u64,
    kind: RegisterKind,
}

/// Where several kinds share eight bytes, x86-64 takes the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RegisterKind {
    Float,
    Integer,
    /// A vector, a `long double` or an `__int128`, which have rules of their own.
    Special,
}

#[derive(PartialEq)]
struct Registers {
    /// The kind of each eight bytes on x86-64, or `None` for a value in memory.
    eightbytes: Option<[Option<RegisterKind>; 2]>,
    /// The size of each float, if the value is nothing else. AArch64 gives each a register.
    floats: Option<u64>,
}

/// `ty` is what Rust has for the entry `id`.
pub fn check(
    entries: &dyn DebugEntries,
    id: Id,
    ty: &Type,
    types: &Types,
) -> Result<(), Unbindable> {
    // A vendor's class such as `__half2` is a plain struct in `types`, so only the entry tells.
    let within = |entry: &DebugEntry| entries.get(entry.base?).filter(|_| entry.is_alias());
    let mut layers = std::iter::successors(entries.get(id), within).take(DEEPEST_TYPE);
    if types.is_only_for_cpp(ty) || layers.any(|entry| entry.copying != Copying::Trivial) {
        return Err(Unbindable::OnlyForCpp(ty.to_string()));
    }
    let size = types.layout_of(ty).ok_or(Unbindable::Undescribed)?.size;
    let mut in_cpp = Vec::new();
    add_cpp_leaves(entries, id, 0, DEEPEST_TYPE, &mut in_cpp).ok_or(Unbindable::Undescribed)?;
    let mut in_rust = Vec::new();
    add_rust_leaves(types, ty, 0, &mut in_rust);
    if size > LARGEST_IN_REGISTERS || registers(&in_cpp, size) == registers(&in_rust, size) {
        return Ok(());
    }
    let name = ty.to_string();
    let name = name.split_once(HOLDING).map_or(&*name, |(_, held)| held);
    Err(Unbindable::OtherRegisters(name.to_owned()))
}

/// Returns `None` where a special type takes part, which no Rust type of the bindings has.
fn registers(leaves: &[Leaf], size: u64) -> Option<Registers> {
    let has = |kind: RegisterKind| leaves.iter().any(|leaf| leaf.kind == kind);
    let is_small = size <= LARGEST_WITH_INTEGERS;
    if has(RegisterKind::Special) && (is_small || !has(RegisterKind::Integer)) {
        return None;
    }
    let is_aligned = leaves.iter().all(|it| it.offset.is_multiple_of(it.size));
    let eightbyte = |start: u64| {
        let within = leaves.iter().filter(|it| it.offset / 8 == start);
        within.map(|leaf| leaf.kind).max()
    };
    let offsets: BTreeSet<u64> = leaves.iter().map(|leaf| leaf.offset).collect();
    let is_all_floats_of = |each: &u64| {
        let is_such = |leaf: &Leaf| leaf.kind == RegisterKind::Float && leaf.size == *each;
        leaves.iter().all(is_such) && offsets.len() as u64 * each == size && offsets.len() <= 8
    };
    Some(Registers {
        eightbytes: (is_small && is_aligned).then(|| [0, 1].map(eightbyte)),
        floats: leaves.first().map(|it| it.size).filter(is_all_floats_of),
    })
}

/// Returns the size of the type.
fn add_cpp_leaves(
    entries: &dyn DebugEntries,
    id: Id,
    offset: u64,
    depth_left: usize,
    leaves: &mut Vec<Leaf>,
) -> Option<u64> {
    let depth_left = depth_left.checked_sub(1)?;
    let entry = entries.get(id)?;
    let add_base = |of: &DebugEntry, start: u64, leaves: &mut Vec<Leaf>| {
        let base = of.base?;
        let offset = offset.saturating_add(start);
        add_cpp_leaves(entries, base, offset, depth_left, leaves)
    };
    let children = entry.children.iter().filter_map(|id| entries.get(*id));
    let size = entry.size().unwrap_or(POINTER_BYTES);
    let kind = match entry.tag {
        _ if entry.is_alias() => return add_base(&entry, 0, leaves),
        Tag::Array => {
            let lengths = children.map(|it| it.value.unwrap_or(0).try_into().unwrap_or(0));
            let count = lengths.fold(1, u64::saturating_mul);
            let stride = add_base(&entry, 0, &mut Vec::new())?;
            for position in 0..count.min(LARGEST_IN_REGISTERS / stride.max(1)) {
                add_base(&entry, position * stride, leaves)?;
            }
            return Some(count.saturating_mul(stride));
        }
        Tag::Struct | Tag::Union => {
            for member in children.filter(|it| matches!(it.tag, Tag::Member | Tag::BaseClass)) {
                if member.is_bit_field {
                    let first = offset.saturating_add(member.offset());
                    let bits = member.bits.unwrap_or(0).min(64) + member.offset_in_bits % 8;
                    add_bytes(first, bits.div_ceil(8), leaves);
                } else {
                    add_base(&member, member.offset(), leaves)?;
                }
            }
            return entry.size();
        }
        Tag::Vector | Tag::Number(NumberKind::Complex) => RegisterKind::Special,
        _ if size > 8 => RegisterKind::Special,
        Tag::Number(NumberKind::Float) => RegisterKind::Float,
        _ => RegisterKind::Integer,
    };
    leaves.push(Leaf { offset, size, kind });
    Some(size)
}

fn add_rust_leaves(types: &Types, ty: &Type, offset: u64, leaves: &mut Vec<Leaf>) {
    let size_of = |ty: &Type| types.layout_of(ty).map_or(0, |layout| layout.size);
    let size = size_of(ty);
    match (ty, types.get(ty)) {
        _ if size == 0 || size > LARGEST_IN_REGISTERS => {}
        (Type::Array { of, length }, _) => {
            for position in 0..*length {
                add_rust_leaves(types, of, offset + position * size_of(of), leaves);
            }
        }
        (_, Some(Definition::Struct(layout, fields))) if types.can_lay_out(*layout, fields) => {
            for field in types.with_padding(*layout, fields) {
                add_rust_leaves(types, &field.ty, offset + field.offset, leaves);
            }
        }
        (_, Some(Definition::Struct(..) | Definition::Opaque(..))) => {
            add_bytes(offset, size, leaves);
        }
        _ => {
            let kind = match ty {
                Type::Scalar {
                    scalar: Scalar::F32 | Scalar::F64,
                    ..
                } => RegisterKind::Float,
                _ => RegisterKind::Integer,
            };
            leaves.push(Leaf { offset, size, kind });
        }
    }
}

fn add_bytes(first: u64, count: u64, leaves: &mut Vec<Leaf>) {
    leaves.extend((first..first.saturating_add(count)).map(|offset| Leaf {
        offset,
        size: 1,
        kind: RegisterKind::Integer,
    }));
}
