//! Values as Redis's `cmsgpack` reads them. It has no binary type, and takes any bytes as a
//! string, which is why serde cannot write them.

use rmp::encode;

use crate::domain::{Name, Note, OnceId, Outcome, Owner};

const FITS: &str = "a Vec takes any bytes";

pub trait Arg {
    fn write(&self, out: &mut Vec<u8>);

    /// False for a value that can be left out, because Lua treats nil the same.
    fn is_given(&self) -> bool {
        true
    }
}

impl Arg for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        encode::write_uint(out, *self).expect(FITS);
    }
}

impl Arg for i64 {
    fn write(&self, out: &mut Vec<u8>) {
        encode::write_sint(out, *self).expect(FITS);
    }
}

impl Arg for bool {
    fn write(&self, out: &mut Vec<u8>) {
        encode::write_bool(out, *self).expect(FITS);
    }

    fn is_given(&self) -> bool {
        *self
    }
}

impl Arg for [u8] {
    fn write(&self, out: &mut Vec<u8>) {
        encode::write_str_len(out, self.len() as u32).expect(FITS);
        out.extend_from_slice(self);
    }
}

impl<const N: usize> Arg for [u8; N] {
    fn write(&self, out: &mut Vec<u8>) {
        self[..].write(out);
    }
}

impl Arg for str {
    fn write(&self, out: &mut Vec<u8>) {
        self.as_bytes().write(out);
    }
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Arg for $type {
            fn write(&self, out: &mut Vec<u8>) {
                self.as_str().write(out);
            }
        }
    )*};
}

as_text!(String, Name, Note, OnceId, Owner, Outcome);

impl<T: Arg> Arg for [T] {
    fn write(&self, out: &mut Vec<u8>) {
        encode::write_array_len(out, self.len() as u32).expect(FITS);
        self.iter().for_each(|item| item.write(out));
    }
}

impl<T: Arg> Arg for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => encode::write_nil(out).expect(FITS),
        }
    }

    fn is_given(&self) -> bool {
        self.is_some()
    }
}

impl<T: Arg + ?Sized> Arg for &T {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }
}
