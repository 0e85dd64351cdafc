//! The vendors' own types, which are known by name. nvcc does not define its vectors where it uses
//! them, and HIP's are nests of unions.

use super::{Definition, Field, Layout, Scalar, Type, Types};
use crate::support::text;

/// The start of a vector's name, the type of its lanes in C++, and that type.
const LANES: &[(&str, &str, Scalar)] = &[
    ("char", "char", Scalar::I8),
    ("uchar", "unsigned char", Scalar::U8),
    ("short", "short", Scalar::I16),
    ("ushort", "unsigned short", Scalar::U16),
    ("int", "int", Scalar::I32),
    ("uint", "unsigned int", Scalar::U32),
    ("long", "long", Scalar::I64),
    ("ulong", "unsigned long", Scalar::U64),
    ("longlong", "long long", Scalar::I64),
    ("ulonglong", "unsigned long long", Scalar::U64),
    ("float", "float", Scalar::F32),
    ("double", "double", Scalar::F64),
];

pub const HIP_VECTOR: &str = "HIP_vector_type<";

/// A struct's name without its vendor's mark, such as `bfloat16` for `__nv_bfloat16`.
pub fn neutral_name(name: &str) -> Option<&str> {
    let marks = ["__nv_", "__hip_", "hip_", "__"];
    let rest = marks.iter().find_map(|mark| name.strip_prefix(mark))?;
    let is_float = ["half", "bfloat16", "fp8"];
    let is_known = is_float.iter().any(|start| rest.starts_with(start))
        && (Scalar::from_cpp(rest).is_some() || packed_floats(rest).is_some());
    is_known.then_some(rest)
}

/// Whether a pointer to this struct is a stream, an event or another handle that a program only
/// passes on. Most such structs are never defined. The others change from release to release.
pub fn is_vendors_handle(name: &str, is_defined: bool) -> bool {
    const DEFINED: &[&str] = &["cudaDeviceProp", "hipDeviceProp_t", "_IO_FILE"];
    const STARTS: &[&str] = &[
        "CU",
        "cuda",
        "cublas",
        "cudnn",
        "curand",
        "cusolver",
        "cusparse",
        "nccl",
        "hip",
        "ihip",
        "_rocblas",
        "_rocsparse",
        "rocrand",
        "miopen",
    ];
    text::starts_with_any(name, if is_defined { DEFINED } else { STARTS })
}

/// Whether an enum is a status or a selector that each vendor has under its own name, and that
/// gains values in every release.
pub fn is_vendors_enum(name: &str) -> bool {
    const NAMES: &str = "cudaError hipError_t cudaError_enum cudaMemcpyKind hipMemcpyKind \
        cudaDataType_t hipDataType cublasStatus_t hipblasStatus_t rocblas_status_ cudnnStatus_t \
        miopenStatus_t cusparseStatus_t hipsparseStatus_t ncclResult_t";
    NAMES.split(' ').any(|each| each == name)
}

/// CUDA's name for a HIP vector. `arguments` are like `float, 4U`.
pub fn name_of_hip_vector(arguments: &str) -> Option<String> {
    let (element, count) = arguments.split_once(", ")?;
    let (start, ..) = LANES.iter().find(|(_, cpp, _)| *cpp == element)?;
    let count = count.chars().find(char::is_ascii_digit)?;
    Some(format!("{start}{count}"))
}

impl Types {
    /// The type that a struct of this name is, if it is a vendor's.
    pub(super) fn builtin(&mut self, name: &str) -> Option<Type> {
        if let Some(arguments) = name.strip_prefix(HIP_VECTOR) {
            return self.builtin(&name_of_hip_vector(arguments)?);
        }
        let Some(name) = neutral_name(name) else {
            return Some(self.add(name, vector(name)?));
        };
        match packed_floats(name) {
            Some((lane, count)) => Some(self.add(name, lanes(lane, count, lane.size() * count))),
            None => Scalar::from_cpp(name).map(Type::from),
        }
    }
}

fn packed_floats(name: &str) -> Option<(Scalar, u64)> {
    let fp8 = |format: &str| Scalar::from_cpp(&format!("fp8_{format}"));
    match (name, name.split_once('_')) {
        ("half2", _) => Some((Scalar::F16, 2)),
        ("bfloat162", _) => Some((Scalar::Bf16, 2)),
        (_, Some(("fp8x2", format))) => Some((fp8(format)?, 2)),
        (_, Some(("fp8x4", format))) => Some((fp8(format)?, 4)),
        _ => None,
    }
}

fn vector(name: &str) -> Option<Definition> {
    if name == "dim3" {
        return vector("uint3");
    }
    let (start, end) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let &(.., lane) = LANES.iter().find(|(each, ..)| *each == start)?;
    let size = lane.size();
    Some(match end {
        "1" => lanes(lane, 1, size),
        "2" => lanes(lane, 2, 2 * size),
        "3" => lanes(lane, 3, size),
        "4" | "4_16a" => lanes(lane, 4, (4 * size).min(16)),
        "4_32a" if size == 8 => lanes(lane, 4, 32),
        _ => return None,
    })
}

fn lanes(lane: Scalar, count: u64, align: u64) -> Definition {
    let field = |(position, name): (u64, &str)| Field {
        name: name.to_owned(),
        offset: position * lane.size(),
        ty: lane.into(),
    };
    let size = count * lane.size();
    let fields = (0..count).zip(["x", "y", "z", "w"]).map(field);
    Definition::Struct(Layout { size, align }, fields.collect())
}
