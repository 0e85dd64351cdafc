//! Parses as much of a mangled C++ symbol as sealing needs. The grammar is the Itanium ABI's.

/// What a member function's name may have after its `N`: `restrict`, `volatile`, `const`, `&`,
/// `&&`.
pub const QUALIFIERS: [char; 5] = ['r', 'V', 'K', 'R', 'O'];

/// If `symbol` is a class's virtual table or type information, that class's name as it appears in
/// its members' symbols.
pub fn described_class(symbol: &str) -> Option<&str> {
    let prefixes = ["_ZTV", "_ZTT", "_ZTI"];
    let class = prefixes.iter().find_map(|it| symbol.strip_prefix(it))?;
    let nested = class.strip_prefix('N').and_then(|it| it.strip_suffix('E'));
    Some(nested.unwrap_or(class))
}

/// Whether `rest`, the part of a symbol after a class's name, names a function of that class
/// itself.
pub fn is_member_function(rest: &str) -> bool {
    let Some(mut rest) = skip_identifier(rest) else {
        // Constructors, destructors and operators have codes in place of an identifier.
        return rest.starts_with(|c: char| matches!(c, 'C' | 'D' | 'a'..='z'));
    };
    while let Some(after_tag) = rest.strip_prefix('B').and_then(skip_identifier) {
        rest = after_tag;
    }
    // A nested class's member has more names here, and a variable has no parameters.
    rest.strip_prefix('E').is_some_and(|it| !it.is_empty())
}

/// Whether `symbol` is a variable of the C++ standard library, or the guard of one, and involves no
/// user-defined type. A program must have only one copy of such a variable. An example is the table
/// of threads that wait on atomics.
pub fn is_standard_state(symbol: &str) -> bool {
    let Some(name) = symbol.strip_prefix("_Z") else {
        return false;
    };
    let name = name.strip_prefix("GV").unwrap_or(name);
    name.trim_start_matches('Z').starts_with(['N', 'S']) && check_standard(name).is_some()
}

/// Returns `None` at a name from outside the standard library, or at grammar that it does not know.
fn check_standard(mut rest: &str) -> Option<()> {
    const SCOPES: [&str; 3] = ["S", "9__gnu_cxx", "10__cxxabiv1"];
    let skip_digits = |text| str::trim_start_matches(text, |c: char| c.is_ascii_digit());
    // The letters whose `E` is still to come.
    let mut open = Vec::new();
    while let Some(letter) = rest.chars().next() {
        let after = rest.get(1..)?;
        rest = match letter {
            'N' => {
                open.push(letter);
                let name = after.trim_start_matches(QUALIFIERS);
                SCOPES
                    .iter()
                    .any(|it| name.starts_with(it))
                    .then_some(name)?
            }
            'I' | 'J' | 'F' | 'Z' => {
                open.push(letter);
                after
            }
            // The name of a static variable follows its function.
            'E' if open.pop()? == 'Z' => skip_identifier(after)?,
            'S' if after.starts_with('t') => skip_identifier(&after[1..])?,
            'S' if after.starts_with(|c: char| c.is_ascii_lowercase()) => &after[1..],
            'S' | 'T' => after.split_once('_')?.1,
            'L' if after.starts_with(|c: char| c.is_ascii_lowercase()) => after.split_once('E')?.1,
            'B' => skip_identifier(after)?,
            'C' | 'D' | '_' => skip_digits(after),
            '1'..='9' if open.last() == Some(&'N') => skip_identifier(rest)?,
            'E' | 'P' | 'R' | 'O' | 'K' | 'V' | 'a'..='z' => after,
            _ => return None,
        };
    }
    Some(())
}

/// An identifier is written after its length.
fn skip_identifier(text: &str) -> Option<&str> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.get(length.parse().ok()?..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_librarys_state_names_no_other_type() {
        for name in [
            "_ZZNSt8__detail18__waiter_pool_base6_S_forEPKvE3__w",
            "_ZGVZNSt8__detail18__waiter_pool_base6_S_forEPKvE3__w",
            "_ZZNSt19_Sp_make_shared_tag5_S_tiEvE5__tag",
            "_ZNSs4_Rep20_S_empty_rep_storageE",
            "_ZNSt7num_putIcSt19ostreambuf_iteratorIcSt11char_traitsIcEEE2idE",
            "_ZZN9__gnu_cxx13__common_poolINS_6__poolELb1EE11_S_get_poolEvE7_S_pool",
            "_ZSt19piecewise_construct",
        ] {
            assert!(is_standard_state(name), "{name}");
        }
        for name in [
            "_ZNSt7num_putIc4MineE2idE",
            "_ZNSt7num_putIcN2ns4MineEE2idE",
            "_ZZNSt3anyIZ4mainEUlvE_E1fEvE1x",
            "_ZNSt1aIXadL_Z1kvEEE1xE",
            "_ZTVSt23_Sp_counted_ptr_inplaceIiSaIvELN9__gnu_cxx12_Lock_policyE2EE",
            "_ZZ4mineSt6vectorIiSaIiEEE1x",
            "_ZN2ns1xE",
            "count",
        ] {
            assert!(!is_standard_state(name), "{name}");
        }
    }
}
