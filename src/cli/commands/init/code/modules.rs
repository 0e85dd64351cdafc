//! Finds the files that a crate's root brings in, through `mod` and `include!`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr, ItemMod, Lit, LitStr, Macro};

use super::Code;
use crate::cli::commands::init::edit::Edit;
use crate::support::os;

/// The code of every file below the root at `path`, whichever `cfg` it is for. A file that is
/// missing or is not made of items is left out.
pub fn below(path: &Path, root: &Code) -> Vec<Code> {
    let mut seen = BTreeSet::from_iter(os::real_path(path));
    let mut pending = Declarations::of(root, ModuleFile::with_own_folder(path.to_owned()));
    let mut all = Vec::new();
    while let Some(file) = pending.pop() {
        if os::real_path(&file.path).is_ok_and(|real| seen.insert(real))
            && let Ok(source) = Edit::open(&file.path)
            && let Ok(code) = Code::parse(&file.path, &source.text)
        {
            pending.extend(Declarations::of(&code, file));
            all.push(code);
        }
    }
    all
}

struct ModuleFile {
    path: PathBuf,
    /// The folder in which its modules lie.
    children: PathBuf,
}

impl ModuleFile {
    /// A file like `lib.rs` or `mod.rs`, whose modules lie beside it.
    fn with_own_folder(path: PathBuf) -> Self {
        Self {
            children: path.with_file_name(""),
            path,
        }
    }
}

struct Declarations {
    file: ModuleFile,
    /// The folder of the inline module that is being visited.
    inline: Option<PathBuf>,
    found: Vec<ModuleFile>,
}

impl Declarations {
    fn of(code: &Code, file: ModuleFile) -> Vec<ModuleFile> {
        let mut this = Self {
            file,
            inline: None,
            found: Vec::new(),
        };
        this.visit_file(&code.syntax);
        this.found
    }
}

impl Visit<'_> for Declarations {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        let beside = self.file.path.with_file_name("");
        let named =
            path_attribute(module).map(|path| self.inline.as_ref().unwrap_or(&beside).join(path));
        let parent = self.inline.as_ref().unwrap_or(&self.file.children);
        let folder = parent.join(module.ident.unraw().to_string());
        if module.content.is_some() {
            let outer = self.inline.replace(named.unwrap_or(folder));
            visit::visit_item_mod(self, module);
            self.inline = outer;
        } else if let Some(path) = named {
            self.found.push(ModuleFile::with_own_folder(path));
        } else {
            let paths = [folder.with_extension("rs"), folder.join("mod.rs")];
            self.found.extend(paths.map(|path| ModuleFile {
                path,
                children: folder.clone(),
            }));
        }
    }

    fn visit_macro(&mut self, call: &Macro) {
        if call.path.is_ident("include")
            && let Ok(name) = call.parse_body::<LitStr>()
        {
            let path = self.file.path.with_file_name("").join(name.value());
            self.found.push(ModuleFile::with_own_folder(path));
        }
    }
}

fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module
        .attrs
        .iter()
        .find(|each| each.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Str(path),
            ..
        }) => Some(path.value()),
        _ => None,
    }
}
