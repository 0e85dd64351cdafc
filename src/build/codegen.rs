//! What goes into the crate: the names of its modules, and no more data than a linker can take.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::internal::Index;

use crate::image::gpub::sizes;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// Code reaches its data by signed 32-bit offsets.
const LINK_LIMIT: u64 = 2 << 30;

/// Writes a constant for each module: `ATTN_FWD` is `"attn/fwd"`.
///
/// Where two names give the same constant, the later one gets a `_` at its end. A new module can
/// thus take over an old one's constant, so every use of such a constant gets a warning.
pub fn module_constants(names: &[&str], reporter: &mut dyn Reporter) -> String {
    let mut owners: BTreeMap<String, &str> = BTreeMap::new();
    let mut constants = Vec::new();
    let mut clashing = BTreeSet::new();
    for &name in names {
        let mut constant = plain_constant(name);
        while let Some(&rival) = owners.get(&constant) {
            reporter.warn(format!(
                "the modules `{rival}` and `{name}` both want the constant `{constant}`, which \
                 names `{rival}`; rename one of them"
            ));
            clashing.extend([rival, name]);
            constant.push('_');
        }
        owners.insert(constant.clone(), name);
        constants.push((constant, name));
    }

    let mut code = String::new();
    for (constant, name) in constants {
        code += "/// The name of a kernel module.\n";
        if clashing.contains(name) {
            let note = format!(
                "another module's name clashes with {name:?}, which this stands for; rename one"
            );
            code += &format!("#[deprecated(note = {note:?})]\n");
        }
        code += &format!("pub const {constant}: &str = {name:?};\n");
    }
    code
}

fn plain_constant(name: &str) -> String {
    let constant = name
        .to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if constant.starts_with(|first: char| first.is_ascii_alphabetic()) {
        constant
    } else {
        format!("M_{constant}")
    }
}

/// Warns of `total` bytes that are near the linker's limit, and refuses those that are past it.
pub fn check_size(total: u64, index: &Index, reporter: &mut dyn Reporter) -> Result<()> {
    if total < LINK_LIMIT / 4 * 3 {
        return Ok(());
    }
    let error = Error::check(format!(
        "the kernels come to {}, and a binary cannot be linked with 2 GiB of data",
        text::bytes(total)
    ))
    .note(sizes::table(index))
    .help(
        "build fewer targets, or ship them beside the program with `cargo gpu-build dist --split`",
    );
    if total >= LINK_LIMIT {
        return Err(error);
    }
    reporter.warn(error.to_string());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clashing_constants_are_deprecated() {
        let mut events = Vec::new();
        let code = module_constants(&["3d", "attn/fwd", "attn_fwd", "gemm"], &mut events);
        let items: Vec<&str> = code
            .split("/// The name of a kernel module.\n")
            .skip(1)
            .collect();
        assert_eq!(items[0], "pub const M_3D: &str = \"3d\";\n");
        assert!(
            items[1].starts_with("#[deprecated")
                && items[1].ends_with("ATTN_FWD: &str = \"attn/fwd\";\n")
        );
        assert!(
            items[2].starts_with("#[deprecated")
                && items[2].ends_with("ATTN_FWD_: &str = \"attn_fwd\";\n")
        );
        assert_eq!(items[3], "pub const GEMM: &str = \"gemm\";\n");
        assert_eq!(events.len(), 1);
    }

    #[test]
    fn data_near_two_gib_is_named_before_the_linker_fails() {
        let (index, _) = Index::decode(include_bytes!("../../bundle/tests/data/v1.gpub")).unwrap();
        let mut events = Vec::new();
        check_size(1 << 30, &index, &mut events).unwrap();
        assert!(events.is_empty());
        check_size(1700 << 20, &index, &mut events).unwrap();
        assert_eq!(events.len(), 1);
        let message = check_size(2100 << 20, &index, &mut events)
            .unwrap_err()
            .to_string();
        for word in ["2.1 GiB", "saxpy", "gfx90a", "dist --split"] {
            assert!(message.contains(word), "{message}");
        }
    }
}
