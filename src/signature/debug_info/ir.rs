//! Reads clang's description of a module's kernels and variables: the debug information in
//! unoptimised IR.

use std::collections::HashMap;

use super::entry::{DebugEntries, Id};
use super::metadata::{self, Nodes, parse_id};
use super::resolve::{DebugResolver, Side};
use crate::signature::{Signature, Signatures, may_be_bound};

pub fn read_kernels(ir: &str) -> Signatures {
    let nodes = Nodes::new(ir);
    let names = parameter_names(&nodes);
    let mut resolver = DebugResolver::new(&nodes, Side::Device);
    let mut signatures = Signatures::default();
    for kernel in ir.lines().filter_map(KernelLine::parse) {
        if let Some(signature) = kernel.signature(&nodes, &names, &mut resolver) {
            signatures.kernels.insert(kernel.symbol, signature);
        }
    }
    for variable in ir
        .lines()
        .filter_map(|line| VariableLine::parse(line, &nodes))
    {
        match resolver.variable(variable.ty) {
            None => {}
            Some(_) if variable.is_static => signatures.static_variables.push(variable.symbol),
            Some(ty) => drop(signatures.variables.insert(variable.symbol, ty)),
        }
    }
    for node in nodes.of_kind("DICompositeType(tag: DW_TAG_enumeration_type") {
        if let Some(entry) = parse_id(node.id).and_then(|id| nodes.get(id))
            && let Some(name) = &entry.name
        {
            signatures.add_enum(&resolver.key(&entry), name, || resolver.enumerators(&entry));
        }
    }
    signatures.types = resolver.finish();
    signatures
}

/// A line such as `@rope = protected addrspace(4) constant [64 x float] zeroinitializer, !dbg !0`.
struct VariableLine {
    symbol: String,
    ty: Id,
    is_static: bool,
}

impl VariableLine {
    fn parse(line: &str, nodes: &Nodes<'_>) -> Option<Self> {
        let (symbol, rest) = line.strip_prefix('@')?.split_once(" = ")?;
        let symbol = metadata::unquote(symbol);
        let (_, expression) = rest.rsplit_once(", !dbg ")?;
        let node = nodes.node(nodes.node(expression.split(' ').next()?)?.field("var")?)?;
        let (_, address_space) = rest.split_once("addrspace(")?;
        let is_global_or_constant = address_space.starts_with(['1', '4']);
        (is_global_or_constant && may_be_bound(&symbol)).then_some(Self {
            ty: parse_id(node.field("type")?)?,
            is_static: node.field("isLocal") == Some("true"),
            symbol,
        })
    }
}

/// The names by their function's node and their position, which counts from 1.
type ParameterNames<'a> = HashMap<(&'a str, usize), String>;

fn parameter_names<'a>(nodes: &Nodes<'a>) -> ParameterNames<'a> {
    let names = nodes.of_kind("DILocalVariable").filter_map(|variable| {
        let position = variable.number("arg")?;
        Some(((variable.field("scope")?, position), variable.text("name")?))
    });
    names.collect()
}

/// A line such as `define amdgpu_kernel void @k(ptr byref(%struct.Tile) align 8 %0) !dbg !7 {`.
struct KernelLine<'a> {
    symbol: String,
    arguments: Vec<&'a str>,
    node: &'a str,
}

impl<'a> KernelLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (_, rest) = line
            .strip_prefix("define")?
            .split_once(" amdgpu_kernel void @")?;
        let (symbol, rest) = rest.split_once('(')?;
        let (_, node) = rest.rsplit_once(" !dbg ")?;
        Some(Self {
            symbol: metadata::unquote(symbol),
            arguments: metadata::items(rest),
            node: node.split(' ').next()?,
        })
    }

    fn signature(
        &self,
        nodes: &Nodes<'_>,
        names: &ParameterNames<'_>,
        resolver: &mut DebugResolver<'_>,
    ) -> Option<Signature> {
        let function = nodes.node(nodes.node(self.node)?.field("type")?)?;
        let mut parameters = Vec::new();
        // The first is the type of the result.
        for (position, id) in nodes
            .list(function.field("types"))
            .iter()
            .enumerate()
            .skip(1)
        {
            let ty = resolver.kernel_parameter(parse_id(id)?, self.alignment(position - 1))?;
            parameters.push((names.get(&(self.node, position)).cloned(), ty));
        }
        Some(Signature::new(parameters))
    }

    /// Debug information has a struct's alignment only if the source states it.
    fn alignment(&self, position: usize) -> Option<u64> {
        let (_, rest) = self.arguments.get(position)?.split_once(" byref(")?;
        let (_, rest) = rest.rsplit_once(") align ")?;
        let align: u32 = rest.split(' ').next()?.parse().ok()?;
        align.is_power_of_two().then_some(align.into())
    }
}
