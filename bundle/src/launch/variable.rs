//! A module's `__constant__` and `__device__` variables.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::region::Region;
use super::tracker::Span;
use super::{Error, Module, Slice, SliceMut, calls};
use crate::{Global, In, Out, Plain};

/// A variable of one loaded module. Each [`Module`] has variables of its own, which start with the
/// values in the source. A copy of a variable is ordered with every launch of its module.
#[derive(Debug)]
pub struct Variable<'a, T> {
    region: Region<'a>,
    value: PhantomData<T>,
}

/// What can be uploaded to a variable of type `T`. That is a `T`, and for an array also a slice or a
/// `Vec` of its length.
pub trait Value<T> {
    #[doc(hidden)]
    fn as_value(&self) -> Result<&T, Error>;
}

impl Module<'_> {
    /// Finds a variable of the bindings.
    pub fn global<T: Plain>(&self, global: Global<T>) -> Result<Variable<'_, T>, Error> {
        let target = self.image().target();
        let symbol = global.symbol(target.backend());
        let missing = || Error::NoVariable {
            variable: symbol,
            module: global.module(),
            loaded: self.image().module().to_owned(),
            target,
        };
        if global.module() != self.image().module() {
            return Err(missing());
        }
        let (mut start, mut bytes) = (0, 0);
        let operation = format_args!("find the variable {symbol:?}");
        // SAFETY: the pointers are to locals and to a C string, and the module is loaded.
        let found = self
            .context()
            .shared()
            .driver
            .call(operation, |calls| unsafe {
                calls.find_variable(&mut start, &mut bytes, self.handle, symbol.as_ptr())
            });
        found.map_err(|error| match error.code() {
            Some(calls::NOT_FOUND) => missing(),
            _ => error,
        })?;
        if bytes != size_of::<T>() {
            return Err(Error::VariableSize {
                variable: symbol,
                image: bytes,
                bindings: size_of::<T>(),
            });
        }
        let region = Region {
            context: self.context(),
            span: Span {
                start,
                end: start + bytes,
                ..self.owner.span
            },
            len: 1,
        };
        self.context().shared().tracker().add_addresses(region.span);
        let value = PhantomData;
        Ok(Variable { region, value })
    }
}

impl<T: Plain> Variable<'_, T> {
    /// Waits for the module's launches, and sets the variable.
    pub fn upload<V: Value<T> + ?Sized>(&mut self, value: &V) -> Result<(), Error> {
        SliceMut::from(self).upload(std::slice::from_ref(value.as_value()?))
    }

    /// Waits for the module's launches, and returns the value. An array that is too large for the
    /// stack can be downloaded through [`slice`](Self::slice).
    pub fn download(&self) -> Result<T, Error> {
        Ok(Slice::from(self).download()?.remove(0))
    }

    /// Its address as a kernel's `const T*`.
    pub fn read(&self) -> In<'_, T> {
        Slice::from(self).read()
    }

    /// Its address as a kernel's `T*`. A kernel must not write to a `__constant__` variable.
    pub fn write(&mut self) -> Out<'_, T> {
        SliceMut::from(self).into_out()
    }
}

impl<'a, T, const N: usize> Variable<'a, [T; N]> {
    /// A range of the array's elements, for reading. A range that does not fit is an error.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>, Error> {
        self.elements(range).map(Slice::new)
    }

    /// A range of the array's elements, for writing. A range that does not fit is an error.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>, Error> {
        self.elements(range).map(SliceMut::new)
    }

    fn elements(&self, range: impl RangeBounds<usize>) -> Result<Region<'a>, Error> {
        Region {
            len: N,
            ..self.region
        }
        .part::<T>(range)
    }
}

/// The variable as a slice of one value, for a copy in a stream.
impl<'a, T> From<&'a Variable<'_, T>> for Slice<'a, T> {
    fn from(variable: &'a Variable<'_, T>) -> Self {
        Self::new(variable.region)
    }
}

/// The variable as a slice of one value, for a copy in a stream.
impl<'a, T> From<&'a mut Variable<'_, T>> for SliceMut<'a, T> {
    fn from(variable: &'a mut Variable<'_, T>) -> Self {
        Self::new(variable.region)
    }
}

impl<T> Value<T> for T {
    fn as_value(&self) -> Result<&T, Error> {
        Ok(self)
    }
}

macro_rules! array_values {
    ($($values:ty),*) => {$(
        impl<T, const N: usize> Value<[T; N]> for $values {
            fn as_value(&self) -> Result<&[T; N], Error> {
                self[..].try_into().or(Err(Error::Length { verb: "upload", buffer: N, values: self.len() }))
            }
        }
    )*};
}

array_values!([T], &[T], Vec<T>, Box<[T]>);
