//! Values that travel between the host and a GPU as bytes.

/// A type that can lie in a GPU's memory. Numbers, arrays and the types of generated bindings
/// implement this trait, and [`plain!`](crate::plain) implements it for a struct of yours.
///
/// A driver never sees a value itself, only the bytes that these methods read and write. So no
/// implementation can cause undefined behaviour, and padding is sent as zeros.
pub trait Plain: Sized {
    /// Whether a value has pointers.
    #[doc(hidden)]
    const CONTENT: Content = Content::Numbers;

    /// Reads a value from the start of `bytes`. Any byte but 0 is `true`.
    ///
    /// # Panics
    /// If there are fewer bytes than the type has, or if they give an [`In`](crate::In) or an
    /// [`Out`](crate::Out) that is not null. Use `at` to vouch for an address.
    fn from_bytes(bytes: &[u8]) -> Self;

    /// Writes the value to the start of `bytes`, and leaves its padding as it is there. A type that
    /// is only downloaded may leave this method out.
    ///
    /// # Panics
    /// If there are fewer bytes than the type has.
    fn to_bytes(&self, _bytes: &mut [u8]) {
        const {
            assert!(
                size_of::<Self>() == 0,
                "to upload this type, implement `Plain::to_bytes` for it, or use `plain!`"
            );
        }
    }

    /// The value whose bytes are all 0, as in `Tile { rows: 4, ..Tile::zeroed() }`.
    fn zeroed() -> Self {
        Self::from_bytes(&vec![0; size_of::<Self>()])
    }

    /// As `from_bytes`, but a pointer may have any address.
    ///
    /// # Safety
    /// Each address must be one that `In::at` may be given.
    #[doc(hidden)]
    #[inline]
    unsafe fn from_bytes_with_addresses(bytes: &[u8]) -> Self {
        Self::from_bytes(bytes)
    }

    /// As `to_bytes`, but takes a pointer, since Rust allows no reference to a packed struct's field.
    ///
    /// # Safety
    /// `value` must point into a value that is borrowed. It need not be aligned.
    #[doc(hidden)]
    #[inline]
    unsafe fn to_bytes_unaligned(value: *const Self, bytes: &mut [u8]) {
        assert!(
            value.is_aligned(),
            "a field of a packed struct must get its `Plain` from `plain!`"
        );
        // SAFETY: the value is borrowed, and is aligned.
        unsafe { &*value }.to_bytes(bytes);
    }
}

/// Whether a type has pointers. The module `launch` looks for addresses in an upload of one that has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// The type has no `In` and no `Out`.
    Numbers,
    /// The type is an `In` or an `Out`, or has one.
    Pointers,
}

impl Content {
    /// The content of a struct, once it also has the field that `_field` points to.
    pub const fn with_field<S, F: Plain>(self, _field: fn(&S) -> *const F) -> Self {
        if F::CONTENT as u8 > self as u8 {
            F::CONTENT
        } else {
            self
        }
    }
}

/// Implements [`Plain`] for a struct, given all of its fields.
///
/// ```
/// use gpu_bundle::Plain;
///
/// #[repr(C)]
/// struct Cell {
///     is_alive: bool,
///     age: [u8; 2],
/// }
/// gpu_bundle::plain!(Cell { is_alive, age });
///
/// let cell = Cell::from_bytes(&[7, 1, 2]);
/// assert_eq!((cell.is_alive, cell.age), (true, [1, 2]));
/// ```
#[macro_export]
macro_rules! plain {
    ($name:ty { $($field:tt),* $(,)? }) => {
        impl $crate::Plain for $name {
            const CONTENT: $crate::internal::Content = $crate::internal::Content::Numbers
                $(.with_field(|_value: &Self| &raw const _value.$field))*;

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                Self {
                    $($field: $crate::Plain::from_bytes(
                        &bytes[::core::mem::offset_of!(Self, $field)..],
                    ),)*
                }
            }

            #[inline]
            fn to_bytes(&self, bytes: &mut [u8]) {
                // This pattern refuses a union, whose fields need not be initialised.
                let Self { .. } = self;
                // SAFETY: the pointer is a reference.
                unsafe { $crate::Plain::to_bytes_unaligned(::core::ptr::from_ref(self), bytes) }
            }

            #[inline]
            unsafe fn from_bytes_with_addresses(bytes: &[u8]) -> Self {
                Self {
                    // SAFETY: the caller vouches for each field's addresses.
                    $($field: unsafe {
                        $crate::Plain::from_bytes_with_addresses(
                            &bytes[::core::mem::offset_of!(Self, $field)..],
                        )
                    },)*
                }
            }

            #[inline]
            unsafe fn to_bytes_unaligned(_value: *const Self, bytes: &mut [u8]) {
                $(
                    // SAFETY: a field is borrowed with its struct.
                    unsafe {
                        $crate::Plain::to_bytes_unaligned(
                            &raw const (*_value).$field,
                            &mut bytes[::core::mem::offset_of!(Self, $field)..],
                        );
                    }
                )*
            }
        }
    };
}

macro_rules! plain_numbers {
    ($($number:ty)*) => {$(
        impl Plain for $number {
            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                let mut own = [0; size_of::<Self>()];
                own.copy_from_slice(&bytes[..size_of::<Self>()]);
                Self::from_ne_bytes(own)
            }

            #[inline]
            fn to_bytes(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
            }

            #[inline]
            unsafe fn to_bytes_unaligned(value: *const Self, bytes: &mut [u8]) {
                // SAFETY: the number is borrowed.
                unsafe { value.read_unaligned() }.to_bytes(bytes);
            }
        }
    )*};
}

plain_numbers!(i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize f32 f64);

impl Plain for bool {
    #[inline]
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    #[inline]
    fn to_bytes(&self, bytes: &mut [u8]) {
        bytes[0] = u8::from(*self);
    }
}

impl<T: Plain, const N: usize> Plain for [T; N] {
    const CONTENT: Content = T::CONTENT;

    fn from_bytes(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| T::from_bytes(&bytes[index * size_of::<T>()..]))
    }

    fn to_bytes(&self, bytes: &mut [u8]) {
        // SAFETY: the pointer is a reference.
        unsafe { Self::to_bytes_unaligned(self, bytes) }
    }

    unsafe fn from_bytes_with_addresses(bytes: &[u8]) -> Self {
        // SAFETY: the caller vouches for each element's addresses.
        std::array::from_fn(|index| unsafe {
            T::from_bytes_with_addresses(&bytes[index * size_of::<T>()..])
        })
    }

    unsafe fn to_bytes_unaligned(value: *const Self, bytes: &mut [u8]) {
        for index in 0..N {
            let bytes = &mut bytes[index * size_of::<T>()..];
            // SAFETY: an element is borrowed with its array.
            unsafe { T::to_bytes_unaligned(value.cast::<T>().add(index), bytes) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{In, Out};

    #[repr(C)]
    struct Padded {
        tag: u8,
        count: [u16; 1],
    }
    plain!(Padded { tag, count });

    #[repr(C, packed)]
    struct Packed<'a> {
        is_on: bool,
        inner: Padded,
        to: Out<'a, f32>,
    }
    plain!(Packed<'_> { is_on, inner, to });

    #[test]
    fn a_packed_struct_is_written_field_by_field_and_its_padding_is_not_read() {
        let packed = Packed {
            is_on: true,
            inner: Padded { tag: 2, count: [3] },
            to: Out::new(4),
        };
        let mut bytes = [9; 13];
        packed.to_bytes(&mut bytes);
        assert_eq!(bytes, [1, 2, 9, 3, 0, 4, 0, 0, 0, 0, 0, 0, 0]);
        // SAFETY: no kernel is launched.
        let Packed { to, .. } = unsafe { Packed::from_bytes_with_addresses(&bytes) };
        assert_eq!(to.address(), 4);
    }

    #[test]
    fn a_struct_can_hold_whatever_one_of_its_fields_can() {
        assert_eq!(crate::float::F16::CONTENT, Content::Numbers);
        assert_eq!(Padded::CONTENT, Content::Numbers);
        assert_eq!(<[Packed; 2]>::CONTENT, Content::Pointers);
    }

    #[test]
    #[should_panic = "`In::at`"]
    fn safe_code_cannot_make_a_pointer_of_bytes() {
        assert_eq!(In::<f32>::zeroed(), In::NULL);
        <[In<f32>; 1]>::from_bytes(&[1; 8]);
    }
}
