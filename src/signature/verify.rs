//! Compares signatures with the image that they were compiled with.

use std::collections::BTreeMap;

use super::{Layout, Signature, Signatures, Types};
use crate::image::kernels::Kernel;
use crate::image::variables::Sizes;
use crate::support::error::{Error, Result};
use crate::support::text;

/// No block on any GPU has more threads. AMD's images give this as the bound of a kernel with none.
const LARGEST_BLOCK: u64 = 1024;

impl Signatures {
    /// Keeps the kernels and variables of the image that can be bound, and adds its launch bounds.
    pub fn verified(mut self, image: &[Kernel], variables: &Sizes) -> Result<Self> {
        self.variables.retain(|symbol, ty| {
            let size = self.types.layout_of(ty).map(|layout| layout.size);
            size.is_some() && size == variables.get(symbol).copied()
        });
        let mut kernels = BTreeMap::new();
        for kernel in image {
            let name = &kernel.name;
            if is_cubs_own(name) {
                continue;
            }
            if name.contains("_GLOBAL__N") {
                self.anonymous.push(name.clone());
                continue;
            }
            let Some(mut signature) = self.kernels.remove(name) else {
                let message = format!("the compiler does not describe the kernel `{name}`");
                return Err(Error::compiler(message));
            };
            check(&signature, &self.types, kernel).map_err(|why| {
                Error::compiler(format!(
                    "the signature of `{name}` is not that of its image: {why}"
                ))
            })?;
            let bound = kernel.max_threads.filter(|bound| *bound < LARGEST_BLOCK);
            signature.max_threads = bound.map(|bound| bound as u32);
            kernels.insert(name.clone(), signature);
        }
        Ok(Self { kernels, ..self })
    }
}

/// cub and Thrust add kernels of their own, in a namespace such as `CUB_200802_SM_800`.
fn is_cubs_own(symbol: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let (before, after) = symbol.split_once("_SM_").unwrap_or_default();
    let is_theirs = text::starts_with_any(before, &["_ZN3cub", "_ZN6thrust"]);
    is_theirs && before.ends_with(is_digit) && after.starts_with(is_digit)
}

fn check(signature: &Signature, types: &Types, kernel: &Kernel) -> Result<(), String> {
    let count = signature.parameters.len();
    if count != kernel.arguments.len() {
        let held = kernel.arguments.len();
        return Err(format!(
            "it has {count} parameters, but {held} in the image"
        ));
    }
    let mut end = 0;
    for (parameter, argument) in signature.parameters.iter().zip(&kernel.arguments) {
        let name = &parameter.name;
        let Some(Layout { size, align }) = types.layout_of(&parameter.ty) else {
            return Err(format!("the size of `{name}` is not known"));
        };
        if size != argument.size {
            let held = argument.size;
            return Err(format!(
                "`{name}` has {size} bytes, but {held} in the image"
            ));
        }
        if let Some(held) = argument.align.filter(|held| *held != align) {
            return Err(format!(
                "`{name}` is aligned to {align}, but to {held} in the image"
            ));
        }
        // What is aligned is the address, and the arguments may start at any.
        let start = kernel.arguments_start;
        let offset = (start + end).next_multiple_of(align) - start;
        if let Some(held) = argument.offset.filter(|held| *held != offset) {
            return Err(format!(
                "`{name}` is at {offset}, but at {held} in the image"
            ));
        }
        end = offset + size;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::kernels::Argument;
    use crate::signature::Scalar;

    /// Compares `k(uint8_t a, uint64_t b)` with an image with these offsets and sizes.
    fn verdict(arguments: &[(u64, u64)]) -> String {
        let parameters = [("a", Scalar::U8), ("b", Scalar::U64)]
            .map(|(name, scalar)| (Some(name.to_owned()), scalar.into()));
        let mut signatures = Signatures::default();
        let signature = Signature::new(parameters.into());
        signatures.kernels.insert("k".to_owned(), signature);
        let argument = |&(offset, size): &(u64, u64)| Argument {
            size,
            offset: Some(offset),
            align: None,
        };
        let image = [Kernel {
            name: "k".to_owned(),
            arguments: arguments.iter().map(argument).collect(),
            ..Kernel::default()
        }];
        let verified = signatures.verified(&image, &Sizes::new());
        verified.map_or_else(|error| error.to_string(), |_| "agrees".to_owned())
    }

    #[test]
    fn another_count_size_or_offset_is_refused() {
        assert_eq!(verdict(&[(0, 1), (8, 8)]), "agrees");
        assert!(verdict(&[(0, 1)]).ends_with("it has 2 parameters, but 1 in the image"));
        assert!(verdict(&[(0, 1), (8, 4)]).ends_with("`b` has 8 bytes, but 4 in the image"));
        assert!(verdict(&[(0, 1), (16, 8)]).ends_with("`b` is at 8, but at 16 in the image"));
    }
}
