//! Macros whose values are numbers, as constants of Rust.

use std::collections::BTreeMap;
use std::fmt;

use crate::signature::Scalar;

pub type Constants = BTreeMap<String, Constant>;

/// A constant displays as its value with its type, such as `16_u32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub ty: Scalar,
    pub literal: String,
}

impl Constant {
    /// Reads a literal of C, such as `256`, `0x10u`, `(-1)` or `1.5f`. An integer gets the first of
    /// `u32`, `i32`, `u64` and `i64` that holds it, since most are sizes of blocks.
    pub fn parse(value: &str) -> Option<Self> {
        let value = value.trim().to_ascii_lowercase();
        let bare = value
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'));
        let bare = bare.unwrap_or(&value);
        let (sign, digits) = bare.strip_prefix('-').map_or((1, bare), |rest| (-1, rest));
        if !digits.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return None;
        }
        let unsuffixed = digits.trim_end_matches(['u', 'l']);
        let (radix, number) = match unsuffixed.split_at_checked(2) {
            Some(("0x", rest)) => (16, rest),
            Some(("0b", rest)) => (2, rest),
            _ if digits.contains(['.', 'e']) => return Self::float(bare),
            _ if digits.starts_with('0') => (8, unsuffixed),
            _ => (10, unsuffixed),
        };
        // C negates an unsigned number by wrapping it around, and the radix may make it one.
        if sign < 0 && (digits.contains('u') || radix != 10) {
            return None;
        }
        let number = sign * i128::from(u64::from_str_radix(number, radix).ok()?);
        let ty = match number {
            0..=0xffff_ffff => Scalar::U32,
            -0x8000_0000..0 => Scalar::I32,
            0x1_0000_0000.. => Scalar::U64,
            _ => i64::try_from(number).map(|_| Scalar::I64).ok()?,
        };
        let literal = number.to_string();
        Some(Self { ty, literal })
    }

    fn float(text: &str) -> Option<Self> {
        let (ty, literal) = match text.strip_suffix('f') {
            Some(single) => (Scalar::F32, format!("{:?}", single.parse::<f32>().ok()?)),
            None => (Scalar::F64, format!("{:?}", text.parse::<f64>().ok()?)),
        };
        (!literal.contains("inf")).then_some(Self { ty, literal })
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.literal, self.ty.in_rust())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_have_the_value_that_c_gives_them() {
        for (value, expected) in [
            ("256", "256_u32"),
            ("0", "0_u32"),
            ("010", "8_u32"),
            ("0x1Eu", "30_u32"),
            ("(-1)", "-1_i32"),
            ("4294967296ULL", "4294967296_u64"),
            ("-4294967296", "-4294967296_i64"),
            ("1.5f", "1.5_f32"),
            ("1e-3", "0.001_f64"),
        ] {
            assert_eq!(Constant::parse(value).unwrap().to_string(), expected);
        }
        for value in ["", "float", "1+1", "-1u", "09", "1e999", "(1)+(2)", "1.0L"] {
            assert_eq!(Constant::parse(value), None, "{value}");
        }
    }
}
