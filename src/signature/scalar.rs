//! The types that hold one number, and their names in both languages.

use serde::{Deserialize, Serialize};

use super::Type;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    Isize,
    Usize,
    F32,
    F64,
    F16,
    Bf16,
    F8E4M3,
    F8E5M2,
    F8E4M3Fnuz,
    F8E5M2Fnuz,
}

/// Each scalar with its size, its name in Rust, and a name in C++ that suits either vendor.
const TABLE: &[(Scalar, u64, &str, &str)] = &[
    (Scalar::Bool, 1, "bool", "bool"),
    (Scalar::I8, 1, "i8", "int8_t"),
    (Scalar::U8, 1, "u8", "uint8_t"),
    (Scalar::I16, 2, "i16", "int16_t"),
    (Scalar::U16, 2, "u16", "uint16_t"),
    (Scalar::I32, 4, "i32", "int32_t"),
    (Scalar::U32, 4, "u32", "uint32_t"),
    (Scalar::I64, 8, "i64", "int64_t"),
    (Scalar::U64, 8, "u64", "uint64_t"),
    (Scalar::Isize, 8, "isize", "ptrdiff_t"),
    (Scalar::Usize, 8, "usize", "size_t"),
    (Scalar::F32, 4, "f32", "float"),
    (Scalar::F64, 8, "f64", "double"),
    (Scalar::F16, 2, "float::F16", "half"),
    (Scalar::Bf16, 2, "float::Bf16", "bfloat16"),
    (Scalar::F8E4M3, 1, "float::F8E4M3", "fp8_e4m3"),
    (Scalar::F8E5M2, 1, "float::F8E5M2", "fp8_e5m2"),
    (Scalar::F8E4M3Fnuz, 1, "float::F8E4M3Fnuz", "fp8_e4m3_fnuz"),
    (Scalar::F8E5M2Fnuz, 1, "float::F8E5M2Fnuz", "fp8_e5m2_fnuz"),
];

const SIGNED: [Scalar; 4] = [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64];
const UNSIGNED: [Scalar; 4] = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64];

impl Scalar {
    pub fn integer(size: u64, is_signed: bool) -> Option<Self> {
        let all = if is_signed { SIGNED } else { UNSIGNED };
        all.into_iter().find(|scalar| scalar.size() == size)
    }

    pub fn from_rust(name: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.2 == name).map(|row| row.0)
    }

    pub fn from_cpp(name: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.3 == name).map(|row| row.0)
    }

    pub fn size(self) -> u64 {
        TABLE[self as usize].1
    }

    pub fn in_rust(self) -> &'static str {
        TABLE[self as usize].2
    }

    pub fn in_cpp(self) -> &'static str {
        TABLE[self as usize].3
    }

    /// The same type as the compiler sees it, to which `size_t` is only another name.
    pub fn underlying(self) -> Self {
        match self {
            Self::Isize => Self::I64,
            Self::Usize => Self::U64,
            other => other,
        }
    }

    pub fn is_signed(self) -> bool {
        SIGNED.contains(&self.underlying())
    }
}

/// A type that keywords name, such as `unsigned long`, given its size and sign.
pub fn integer_type(keywords: &[&str], size: u64, is_signed: bool) -> Option<Type> {
    // The signs of `char` and `wchar_t` follow the host, but the bindings must not.
    let scalar = Scalar::integer(size, is_signed || matches!(keywords, ["char" | "wchar_t"]))?;
    let mut words = keywords.to_vec();
    if !words.contains(&"char") {
        words.retain(|word| !["signed", "int"].contains(word));
    }
    if words.is_empty() {
        words.push("int");
    }
    let spelling = words.join(" ");
    Some(Type::Scalar { scalar, spelling })
}

/// Looks through a typedef, but keeps a standard name such as `size_t` or `uint32_t`.
pub fn through_typedef(name: &str, ty: Type) -> Type {
    // CUDA's are integers, and HIP's are pointers to what no program sees.
    if ["hipTextureObject_t", "hipSurfaceObject_t"].contains(&name) {
        return Scalar::U64.into();
    }
    let standard = match name {
        "uintptr_t" => Some(Scalar::Usize),
        "intptr_t" | "ssize_t" => Some(Scalar::Isize),
        _ => Scalar::from_cpp(name),
    };
    match (standard, &ty) {
        (Some(standard), Type::Scalar { scalar, .. })
            if standard.underlying() == scalar.underlying() =>
        {
            Type::Scalar {
                scalar: standard,
                spelling: name.to_owned(),
            }
        }
        _ => ty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_variants() {
        for (position, row) in TABLE.iter().enumerate() {
            assert_eq!(row.0 as usize, position);
        }
    }
}
