//! Demangles the symbols in which clang declares a template's parameter.
//!
//! If the type of a value parameter is `auto` or depends on another parameter, clang 18 and later
//! put `Tn` and that type before the argument. nvcc does not, and the demangler does not know `Tn`.
//! The type cannot be cut from the symbol, since later parts refer back to it. So `Tn` becomes an
//! argument that no template can have, and that and the type are left out of the text.

use std::fmt;

use cpp_demangle::{DemangleNodeType, DemangleOptions, DemangleWrite, Symbol};

/// The argument that stands for `Tn`, in a symbol and in the demangled text.
const MARK: (&str, &str) = ("Dc", "decltype(auto)");
/// Back-references let a short symbol expand to an enormous name.
const MOST_BYTES: usize = 1 << 16;

/// Returns `None` if the symbol has something else that the demangler does not know.
pub fn demangle(symbol: &str, options: &DemangleOptions) -> Option<String> {
    // `Tp` makes the parameter a pack.
    let symbol = symbol.replace("TpTn", "Tn");
    let mut marked = symbol.replace("Tn", MARK.0);
    // Where the symbol parses with `Tn` too, those letters are part of a name.
    for (start, letters) in symbol.match_indices("Tn") {
        let mut restored = marked.clone();
        restored.replace_range(start..start + letters.len(), letters);
        if Symbol::new(restored.as_bytes()).is_ok() {
            marked = restored;
        }
    }
    let mut writer = WithoutDeclarations::default();
    let parsed = Symbol::new(marked.as_bytes()).ok()?;
    parsed.structured_demangle(&mut writer, options).ok()?;
    (writer.commas_to_skip == 0).then_some(writer.text)
}

#[derive(Default)]
struct WithoutDeclarations {
    text: String,
    bytes_seen: usize,
    /// How many of the demangler's nodes and how many parentheses are open.
    depth: isize,
    depth_of_mark: isize,
    /// One comma follows the mark, and one the type.
    commas_to_skip: u8,
}

impl DemangleWrite for WithoutDeclarations {
    fn push_demangle_node(&mut self, _: DemangleNodeType) {
        self.depth += 1;
    }

    fn pop_demangle_node(&mut self) {
        self.depth -= 1;
    }

    fn write_string(&mut self, piece: &str) -> fmt::Result {
        let count = |bracket: char| piece.matches(bracket).count() as isize;
        self.depth += count('(') - count(')');
        self.bytes_seen += piece.len();
        match self.commas_to_skip {
            _ if self.bytes_seen > MOST_BYTES => return Err(fmt::Error),
            0 if piece == MARK.1 => (self.depth_of_mark, self.commas_to_skip) = (self.depth, 2),
            0 => self.text += piece,
            _ if piece == ", " && self.depth == self.depth_of_mark => self.commas_to_skip -= 1,
            _ => {}
        }
        Ok(())
    }
}
