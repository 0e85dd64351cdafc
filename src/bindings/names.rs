//! From the compilers' symbols to names in C++ that suit both vendors, and from those to Rust's.

use cpp_demangle::DemangleOptions;

use super::{declared_parameters, unnamed};
use crate::image::demangle;
use crate::signature::builtin::{HIP_VECTOR, name_of_hip_vector, neutral_name};
use crate::signature::{Enumerators, Enums, HOLDING, Signature, Signatures, identifier};
use crate::support::text;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub \
    ref return static struct trait true try type typeof unsafe unsized use virtual where while yield";

/// The names that the generated code uses itself.
const RESERVED: &str = "CStr In Kernel None Option Out Self Some c_char c_long c_ulong c_void \
    core gpu_bundle str bool f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize";

/// The names of numbers in C++ and in Rust. The longer spellings come first.
pub const NUMBERS: &[(&str, &str)] = &[
    ("unsigned long long", "u64"),
    ("unsigned long", "u64"),
    ("unsigned int", "u32"),
    ("unsigned short", "u16"),
    ("unsigned char", "u8"),
    ("long long", "i64"),
    ("long", "i64"),
    ("int", "i32"),
    ("short", "i16"),
    ("signed char", "i8"),
    ("char", "i8"),
    ("float", "f32"),
    ("double", "f64"),
    ("half", "f16"),
    ("bfloat16", "bf16"),
];

/// A name in C++, such as `ops::scale<bfloat16, 4, Mode::Fast>`.
#[derive(Clone)]
pub struct CppName {
    pub text: String,
    /// The enumerators in `text`, for which the symbol has only numbers.
    pub enumerators: Enumerators,
}

/// The name of a type.
pub fn in_cpp(symbol: &str) -> String {
    CppName::new(symbol, &Enums::new()).text
}

/// Replaces a compiler's own keys for types and enums.
pub fn with_cpp_names(mut signatures: Signatures) -> Signatures {
    rename_types(&mut signatures, in_cpp);
    signatures.types.rename_bases(in_cpp);
    let stable = unnamed::stable_keys(&signatures);
    rename_types(&mut signatures, |key| {
        stable.get(key).map_or(key, String::as_str).to_owned()
    });
    for enums in [&mut signatures.enums, &mut signatures.hidden_enums] {
        let old = std::mem::take(enums).into_iter();
        enums.extend(old.map(|(key, values)| (in_cpp(&key), values)));
    }
    signatures
}

fn rename_types(signatures: &mut Signatures, new_key: impl Fn(&str) -> String) {
    let kernels = signatures.kernels.values_mut();
    let parameters = kernels.flat_map(Signature::types_mut);
    let uses = parameters.chain(signatures.variables.values_mut());
    signatures.types.rename(uses, new_key);
}

/// Ways to spell a symbol, the preferred one first. The later ones tell overloads apart, and then
/// instances such as `fill<1>` and `fill<1u>`.
pub const SPELLINGS: [fn(&str, &Enums) -> String; 4] = [
    |symbol, enums| CppName::new(symbol, enums).text,
    |symbol, enums| CppName::with_parameters(symbol, enums).text,
    |symbol, _| exact(symbol, DemangleOptions::new().no_params()),
    |symbol, _| exact(symbol, DemangleOptions::new()),
];

/// A symbol's name with the vendor's own types, and with the type of each number.
fn exact(symbol: &str, options: DemangleOptions) -> String {
    let options = options.no_return_type();
    let mut text = demangle(symbol, &options);
    if text.starts_with("_Z") {
        text = declared_parameters::demangle(symbol, &options).unwrap_or(text);
    }
    text.replace("(anonymous namespace)::", "")
}

/// Whether the kernel with this symbol could get this name in Rust, whatever other names its module
/// has. An enum's value is only a number in a symbol, so the symbol alone does not settle that.
pub fn may_be_named(rust_name: &str, symbol: &str, enums: &Enums) -> bool {
    let is_it = |name: String| name.trim_end_matches('_') == rust_name.trim_end_matches('_');
    let gives_it = |cpp: String| {
        let camel = camel_case(&cpp);
        is_it(format!("{camel}Kernel")) || is_it(camel) || is_it(identifier(&cpp))
    };
    [enums, &Enums::new()]
        .into_iter()
        .any(|enums| SPELLINGS.iter().any(|spell| gives_it(spell(symbol, enums))))
}

impl CppName {
    /// `enums` are keyed by their names in C++.
    pub fn new(symbol: &str, enums: &Enums) -> Self {
        Self::demangled(symbol, DemangleOptions::new().no_params(), enums)
    }

    /// A name with its parameters' types, which tell overloads apart.
    pub fn with_parameters(symbol: &str, enums: &Enums) -> Self {
        Self::demangled(symbol, DemangleOptions::new(), enums)
    }

    /// A template's arguments are demangled as in `(unsigned int)4` and `(Mode)1`.
    fn demangled(symbol: &str, options: DemangleOptions, enums: &Enums) -> Self {
        let whole = exact(symbol, options);
        let mut text = String::new();
        let mut enumerators = Vec::new();
        for (position, piece) in whole.split('(').enumerate() {
            let Some((ty, value, rest)) = cast_number(piece).filter(|_| position > 0) else {
                text += if position > 0 { "(" } else { "" };
                text += piece;
                continue;
            };
            let mut own = enums.get(ty).into_iter().flatten();
            match own.find(|(_, each)| *each == value) {
                Some((name, _)) => {
                    text += &format!("{ty}::{name}{rest}");
                    enumerators.push((name.clone(), value));
                }
                None => text += &format!("{value}{rest}"),
            }
        }
        let text = neutral(&text);
        Self { text, enumerators }
    }
}

/// Splits `Mode)1, ...` into the type, the number and the rest.
fn cast_number(text: &str) -> Option<(&str, i128, &str)> {
    let (ty, after) = text.split_once(')')?;
    let rest = after.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
    Some((ty, after.strip_suffix(rest)?.parse().ok()?, rest))
}

fn neutral(name: &str) -> String {
    let mut name = name.replace(" >", ">");
    while let Some((before, rest)) = name.split_once(HIP_VECTOR)
        && let Some((arguments, after)) = rest.split_once('>')
        && let Some(vector) = name_of_hip_vector(arguments)
    {
        name = format!("{before}{vector}{after}");
    }
    pieces(&name)
        .map(|piece| neutral_name(piece).unwrap_or(piece))
        .collect()
}

/// The words of a text, and each other character.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let word = text
            .find(|c| !text::is_word_character(c))
            .unwrap_or(text.len());
        let (piece, rest) = text.split_at(word.max(first.len_utf8()));
        text = rest;
        Some(piece)
    })
}

/// Splits a text that starts with a bracket into the items within that pair, and the rest.
pub fn split_list(text: &str) -> Option<(Vec<&str>, &str)> {
    let mut items = Vec::new();
    let mut start = 1;
    let mut depth = 0;
    for (position, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'<' => depth += 1,
            b'>' if text[..position].ends_with('-') => {}
            b')' | b']' | b'>' => depth -= 1,
            _ if position == 0 => return None,
            _ => {}
        }
        if depth == 0 || (depth == 1 && byte == b',') {
            items.push(text.get(start..position)?.trim());
            start = position + 1;
        }
        if depth == 0 {
            items.retain(|item| !item.is_empty());
            return Some((items, &text[start..]));
        }
    }
    None
}

pub fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword == name)
}

/// The words of a name, with one or more `_` between them. Numbers get their names in Rust.
pub fn words(cpp: &str) -> String {
    let cpp = cpp.split_once(HOLDING).map_or(cpp, |(name, _)| name);
    let (name, mut rest) = cpp.split_at(cpp.find(['<', '(']).unwrap_or(cpp.len()));
    let mut spelled = identifier(name);
    while let Some(piece) = pieces(rest).next() {
        let starts_rest = |words: &str| {
            let after = rest.strip_prefix(words);
            after.is_some_and(|after| !after.starts_with(text::is_word_character))
        };
        let (taken, word) = match NUMBERS.iter().find(|(words, _)| starts_rest(words)) {
            Some(&number) => number,
            None if piece == "*" => (piece, "ptr"),
            None if piece == "-" => (piece, "minus"),
            None => (piece, piece),
        };
        spelled += &format!("_{}", identifier(word));
        rest = &rest[taken.len()..];
    }
    spelled
}

/// Makes `OpsScaleF32_4` of `ops::scale<float, 4>`.
pub fn camel_case(cpp: &str) -> String {
    let mut camel = String::new();
    for (first, others) in words(cpp)
        .split('_')
        .filter_map(|word| word.split_at_checked(1))
    {
        let is_digit = |c: char| c.is_ascii_digit();
        match camel.chars().last() {
            None if first.starts_with(is_digit) => camel.push('K'),
            Some(last) if is_digit(last) && first.starts_with(is_digit) => camel.push('_'),
            _ => {}
        }
        camel += &first.to_ascii_uppercase();
        if others.contains(|c: char| c.is_ascii_lowercase()) {
            camel += others;
        } else {
            camel += &others.to_ascii_lowercase();
        }
    }
    unreserved(if camel.is_empty() {
        "K".to_owned()
    } else {
        camel
    })
}

pub fn unreserved(mut name: String) -> String {
    if is_keyword(&name) || RESERVED.split(' ').any(|reserved| reserved == name) {
        name.push('_');
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_plain_names_whichever_vendor_wrote_them() {
        for (symbol, expected) in [
            ("scale_f32", "ScaleF32"),
            ("cast_int_float", "CastIntFloat"),
            ("mul_mat_q4_0", "MulMatQ4_0"),
            ("GEMM_TN", "GemmTn"),
            ("out", "Out_"),
            ("_2d", "K2d"),
            ("_ZN3ops5scaleIfLi4EEEvPT_", "OpsScaleF32_4"),
            ("_Z1kIyLin1ELb1EEvv", "KU64Minus1True"),
            ("_Z1kI13__nv_bfloat166float4Evv", "KBf16Float4"),
            (
                "_Z1kI14__hip_bfloat1615HIP_vector_typeIfLj4EEEvv",
                "KBf16Float4",
            ),
            ("_Z3ArrI6__halfLi3EE", "ArrF16_3"),
            ("_Z6GemmTnIiTnT_Li1ETnDaLj2EEvPS0_", "GemmTnI32_1_2"),
            ("_Z1kITpTnDaJLi1ELi2EEEvv", "K1_2"),
            ("_Z1kITnDcLi1EEvv", "K1"),
            ("_Z1kILi3ETnN1EIXltT_Li4EEiE4typeELi0EEvv", "K3_0"),
            (
                "_Z1kIfTnNSt9enable_ifIXsr3std17is_floating_pointIT_EE5valueEiE4typeELi0EEvPS1_",
                "KF32_0",
            ),
        ] {
            assert_eq!(camel_case(&in_cpp(symbol)), expected);
        }
    }
}
