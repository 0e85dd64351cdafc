//! Gives the instances of a template one generic struct, of which each instance is an alias.
//!
//! Instances share a struct if they have the same fields in the same order, and for a struct of
//! C++ the same padding and `repr`. They may lie in several modules. All other instances stay plain
//! structs.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{DERIVES, struct_of};
use super::names::escaped;
use super::scope::Scope;
use super::shape::{Parameters, Shape};
use crate::bindings::merge::MergedModule;
use crate::bindings::names::{NUMBERS, camel_case, split_list};
use crate::signature::{Definition, Scalar, Type};
use crate::support::text;

#[derive(Default)]
pub struct Generics {
    /// What each alias stands for, by its Rust module, its role and its key.
    instances: BTreeMap<(String, Role, String), Shape>,
    /// The items that each Rust module gains, by their names.
    items: BTreeMap<String, BTreeMap<String, String>>,
    /// The path of the empty enum that stands for an argument with no type in Rust, by that
    /// argument in C++.
    markers: BTreeMap<String, String>,
    /// The names that each Rust module has.
    taken: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Type,
    Kernel,
}

struct Instance<'a> {
    scope: &'a Scope,
    key: &'a str,
    /// The template's arguments in C++.
    arguments: Vec<&'a str>,
    field_types: Vec<Type>,
}

/// What instances must agree on to share a struct.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Outline {
    role: Role,
    template: String,
    argument_count: usize,
    attributes: String,
    field_names: Vec<String>,
}

/// A generic struct, before it has a name.
struct Draft {
    parameters: Parameters,
    fields: Vec<Shape>,
}

impl Generics {
    pub fn new<'a>(modules: impl Iterator<Item = (&'a Scope, &'a MergedModule)>) -> Self {
        let mut generics = Self::default();
        let mut groups: BTreeMap<Outline, Vec<Instance<'a>>> = BTreeMap::new();
        for (scope, merged) in modules {
            let names = scope.names.all().cloned().collect();
            generics.taken.insert(scope.name.clone(), names);
            let types = scope.types.0.keys().filter_map(|key| of_type(scope, key));
            let kernels = merged.kernels.iter().filter_map(|(key, kernel)| {
                let fields = kernel.signature.parameters.iter();
                let fields = fields.map(|it| (it.name.clone(), it.ty.clone())).collect();
                let name = &kernel.name.text;
                Instance::new(scope, key, name, Role::Kernel, String::new(), fields)
            });
            for (outline, instance) in types.chain(kernels) {
                groups.entry(outline).or_default().push(instance);
            }
        }
        // A struct that another holds leads to fewer types, and must be generic first.
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_cached_key(|(outline, instances)| {
            let reach = |it: &Instance<'_>| it.scope.types.reachable(&it.field_types).len();
            (outline.role, instances.iter().map(reach).min())
        });
        for (outline, instances) in &groups {
            generics.add_group(outline, instances);
        }
        generics
    }

    /// The generic structs and markers of a module, defined or imported.
    pub fn items(&self, scope: &Scope) -> Vec<String> {
        let items = self.items.get(&scope.name).into_iter().flatten();
        items.map(|(_, code)| code.clone()).collect()
    }

    /// What the alias for `key` stands for, if there is one.
    pub fn instance(&self, scope: &Scope, role: Role, key: &str) -> Option<String> {
        let id = (scope.name.clone(), role, key.to_owned());
        Some(local(&self.instances.get(&id)?.spell(&[]), scope))
    }

    /// Templates of two modules may have one name and be unrelated. So they share a struct only if
    /// that takes no more parameters than some module needs alone.
    fn add_group(&mut self, outline: &Outline, instances: &[Instance<'_>]) {
        let by_module = instances.chunk_by(|a, b| a.scope.name == b.scope.name);
        let alone: Vec<_> = by_module.map(|it| (it, self.draft(outline, it))).collect();
        let count = |draft: &Draft| draft.parameters.0.len();
        let most = alone.iter().flat_map(|(_, draft)| draft).map(count).max();
        let whole = self.draft(outline, instances);
        let drafts = match whole.filter(|whole| Some(count(whole)) <= most || is_plain(whole)) {
            Some(whole) => vec![(instances, Some(whole))],
            None => alone,
        };
        for (instances, draft) in drafts {
            if let Some(draft) = draft {
                self.add_struct(outline, instances, draft);
            }
        }
    }

    fn draft(&mut self, outline: &Outline, instances: &[Instance<'_>]) -> Option<Draft> {
        // With no field, a struct could not use a type parameter.
        let is_constant = |it: &&str| it.parse::<u64>().is_ok() || it.parse::<bool>().is_ok();
        let mut arguments = instances.iter().flat_map(|it| &it.arguments);
        if outline.field_names.is_empty() && !arguments.all(is_constant) {
            return None;
        }
        let positions = 0..outline.argument_count;
        let parameters = positions.map(|position| self.arguments_at(position, outline, instances));
        let mut parameters = Parameters(parameters.collect());
        let of = |instance: usize| parameters.0.iter().map(|it| &it[instance]).collect();
        let distinct: BTreeSet<Vec<&Shape>> = (0..instances.len()).map(of).collect();
        if distinct.len() < instances.len() {
            return None;
        }
        let mut fields = Vec::new();
        for position in 0..outline.field_names.len() {
            let shape = |it: &Instance<'_>| self.shape(it.scope, &it.field_types[position]);
            let shapes: Vec<Shape> = instances.iter().map(shape).collect();
            fields.push(parameters.generalise_field(&shapes));
        }
        // An alias that named other structs could come to name itself.
        let added = &parameters.0[outline.argument_count..];
        let is_safe = outline.role == Role::Kernel || added.iter().flatten().all(is_simple);
        is_safe.then_some(Draft { parameters, fields })
    }

    /// Each instance's argument for one of the template's parameters.
    fn arguments_at(
        &mut self,
        position: usize,
        outline: &Outline,
        instances: &[Instance<'_>],
    ) -> Vec<Shape> {
        let texts = || instances.iter().map(|it| it.arguments[position]);
        let sizes = texts().map(|text| text.parse().ok().map(Shape::Size));
        let flags = texts().map(|text| text.parse().ok().map(Shape::Flag));
        if let Some(constants) = sizes.collect::<Option<_>>().or(flags.collect()) {
            return constants;
        }
        let argument = |Instance {
                            scope, arguments, ..
                        }: &Instance<'_>| {
            // The derives of a generic struct hold only for arguments that have them.
            let is_fit =
                |ty: &Type| !outline.attributes.contains(DERIVES) || scope.items().is_copy(ty);
            match type_named(arguments[position], scope).filter(is_fit) {
                Some(ty) => self.shape(scope, &ty),
                None => Shape::named(self.marker(arguments[position], scope)),
            }
        };
        instances.iter().map(argument).collect()
    }

    fn shape(&self, scope: &Scope, ty: &Type) -> Shape {
        match ty {
            Type::Pointer { is_const, to } => Shape::Type(
                if *is_const { "In" } else { "Out" }.to_owned(),
                vec![Shape::Lifetime, self.shape(scope, to)],
            ),
            Type::Array { of, length } => {
                Shape::Array(vec![self.shape(scope, of), Shape::Size(*length)])
            }
            Type::Named(key) => {
                let id = (scope.homes[key].clone(), Role::Type, key.clone());
                let lifetime = scope.items().borrows(ty).then_some(Shape::Lifetime);
                let plain = || Shape::Type(scope.path_of(key), Vec::from_iter(lifetime));
                self.instances.get(&id).cloned().unwrap_or_else(plain)
            }
            _ => Shape::named(ty.to_string()),
        }
    }

    /// The path of the type that stands for a functor, an enumerator or a negative number.
    fn marker(&mut self, cpp: &str, scope: &Scope) -> String {
        if let Some(path) = self.markers.get(cpp).cloned() {
            self.import(&path, scope);
            return path;
        }
        let name = self.free_name(camel_case(&format!("<{cpp}>")), "_", scope);
        let doc = format!("/// Stands for `{cpp}` as a template's argument.\n");
        let path = self.define(
            &name,
            format!("{doc}{DERIVES}pub enum {name} {{}}\n"),
            scope,
        );
        self.markers.insert(cpp.to_owned(), path.clone());
        path
    }

    fn add_struct(&mut self, outline: &Outline, instances: &[Instance<'_>], draft: Draft) {
        let Draft {
            parameters,
            mut fields,
        } = draft;
        let home = instances[0].scope;
        let names = self.parameter_names(&parameters, home);
        tag_with_unused_types(&mut fields, &parameters, &names);
        let lifetime = fields.iter().any(|field| field.contains(&Shape::Lifetime));
        let declared = names.iter().zip(&parameters.0).map(|(name, arguments)| {
            let constant = arguments[0].constant_type();
            constant.map_or(name.clone(), |ty| format!("const {name}: {ty}"))
        });
        let declared = lifetime
            .then(|| "'a".to_owned())
            .into_iter()
            .chain(declared);
        let suffix = match outline.role {
            Role::Type => "_",
            Role::Kernel => "Kernel",
        };
        let name = self.free_name(camel_case(&outline.template), suffix, home);
        let field = |(name, ty): (&String, &Shape)| (escaped(name), local(&ty.spell(&names), home));
        let code = format!(
            "/// Any instance of `{}`.\n{}{}",
            outline.template,
            outline.attributes,
            struct_of(
                &format!("{name}<{}>", text::list(declared)),
                &outline.field_names.iter().zip(&fields).map(field).collect()
            )
        );
        let path = self.define(&name, code, home);
        for (position, Instance { scope, key, .. }) in instances.iter().enumerate() {
            let arguments = parameters.0.iter().map(|it| it[position].clone());
            let arguments = lifetime
                .then_some(Shape::Lifetime)
                .into_iter()
                .chain(arguments);
            let id = (scope.name.clone(), outline.role, (*key).to_owned());
            let shape = Shape::Type(path.clone(), arguments.collect());
            self.instances.insert(id, shape);
            self.import(&path, scope);
        }
    }

    /// `T` for a type, `N` for a size and `B` for a flag, with numbers where there are several.
    fn parameter_names(&self, parameters: &Parameters, scope: &Scope) -> Vec<String> {
        let letter = |arguments: &Vec<Shape>| match arguments[0] {
            Shape::Size(_) => 'N',
            Shape::Flag(_) => 'B',
            _ => 'T',
        };
        let letters: Vec<char> = parameters.0.iter().map(letter).collect();
        let name = |(position, letter): (usize, &char)| {
            let count = |among: &[char]| among.iter().filter(|it| *it == letter).count();
            let name = match count(&letters) {
                1 => letter.to_string(),
                _ => format!("{letter}{}", count(&letters[..position])),
            };
            self.free_name(name, "_", scope)
        };
        letters.iter().enumerate().map(name).collect()
    }

    /// The types and kernels of a module keep their names, so these give way.
    fn free_name(&self, mut name: String, mut suffix: &str, scope: &Scope) -> String {
        while self.taken[&scope.name].contains(&name) {
            name += std::mem::replace(&mut suffix, "_");
        }
        name
    }

    /// Adds an item, unless its name is taken. Returns its path.
    fn define(&mut self, name: &str, code: String, scope: &Scope) -> String {
        let taken = self.taken.entry(scope.name.clone()).or_default();
        if taken.insert(name.to_owned()) {
            let items = self.items.entry(scope.name.clone()).or_default();
            items.insert(name.to_owned(), code);
        }
        format!("super::{}::{name}", scope.name)
    }

    fn import(&mut self, path: &str, scope: &Scope) {
        let name = path.rsplit("::").next().unwrap_or(path);
        self.define(name, format!("pub use {path};\n"), scope);
    }
}

impl<'a> Instance<'a> {
    /// Returns `None` unless `name` ends in a template's arguments.
    fn new(
        scope: &'a Scope,
        key: &'a str,
        name: &'a str,
        role: Role,
        attributes: String,
        fields: Vec<(String, Type)>,
    ) -> Option<(Outline, Self)> {
        let (template, rest) = name.split_at(name.find('<')?);
        let (arguments, rest) = split_list(rest)?;
        let (field_names, field_types) = fields.into_iter().unzip();
        let outline = Outline {
            role,
            template: template.to_owned(),
            argument_count: arguments.len(),
            attributes,
            field_names,
        };
        let instance = Self {
            scope,
            key,
            arguments,
            field_types,
        };
        (rest.is_empty() && outline.argument_count > 0).then_some((outline, instance))
    }
}

/// A struct that leads back to itself cannot be an alias.
fn of_type<'a>(scope: &'a Scope, key: &'a str) -> Option<(Outline, Instance<'a>)> {
    let Definition::Struct(layout, fields) = &scope.types.0[key] else {
        return None;
    };
    let reached = scope.types.reachable(fields.iter().map(|field| &field.ty));
    if scope.homes[key] != scope.name || reached.contains(key) {
        return None;
    }
    let ty = Type::Named(key.to_owned());
    let attributes = scope.items().attributes(&ty, *layout, fields);
    let fields = scope.types.with_padding(*layout, fields).into_iter();
    let fields = fields.map(|field| (field.name, field.ty)).collect();
    Instance::new(scope, key, key, Role::Type, attributes, fields)
}

fn type_named(cpp: &str, scope: &Scope) -> Option<Type> {
    let number = NUMBERS.iter().find(|(name, _)| *name == cpp);
    let number = number.and_then(|(_, rust)| Scalar::from_rust(rust));
    match number.or(Scalar::from_cpp(cpp)) {
        Some(scalar) => Some(scalar.into()),
        None => (scope.types.0.contains_key(cpp)).then(|| Type::Named(cpp.to_owned())),
    }
}

fn is_simple(argument: &Shape) -> bool {
    argument.is_number() || argument.constant_type().is_some()
}

/// Whether instances differ only in numbers and sizes, so that they are surely of one template.
fn is_plain(draft: &Draft) -> bool {
    draft.parameters.0.iter().flatten().all(is_simple)
}

/// Rust demands that a struct uses each of its type parameters. A `PhantomData` would be one more
/// field to fill, so a field's type mentions them instead.
fn tag_with_unused_types(fields: &mut [Shape], parameters: &Parameters, names: &[String]) {
    let is_unused = |position: &usize| {
        let parameter = Shape::Parameter(*position);
        parameters.0[*position][0].constant_type().is_none()
            && !fields.iter().any(|field| field.contains(&parameter))
    };
    let unused = (0..names.len()).filter(is_unused);
    let tag = match &unused.map(|it| &names[it]).collect::<Vec<_>>()[..] {
        [] => return,
        [one] => (*one).clone(),
        several => format!("({})", text::list(several)),
    };
    // A lifetime within `Tagged` could no longer be shortened.
    let types = fields.iter_mut().map(Shape::innermost_mut);
    if let Some(ty) = types.min_by_key(|ty| ty.contains(&Shape::Lifetime)) {
        let arguments = vec![ty.clone(), Shape::named(tag)];
        *ty = Shape::Type("gpu_bundle::Tagged".to_owned(), arguments);
    }
}

/// Shortens the paths that lead into `scope` itself.
fn local(code: &str, scope: &Scope) -> String {
    code.replace(&format!("super::{}::", scope.name), "")
}
