//! Turns a symbol back into its name in C++.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A symbol that is not mangled, or that is not understood, stays as it is.
pub fn demangle(symbol: &str, options: &DemangleOptions) -> String {
    let mut text = BoundedText(String::new());
    if symbol.starts_with("_Z")
        && let Ok(parsed) = Symbol::new(symbol.as_bytes())
        && parsed.structured_demangle(&mut text, options).is_ok()
    {
        return text.0;
    }
    symbol.to_owned()
}

/// A string with a size limit. Back-references let a short symbol expand to an enormous name.
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}
