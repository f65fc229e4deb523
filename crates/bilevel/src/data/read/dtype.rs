//! NumPy's types: their names, and how their bytes become numbers or text.

use std::io;
use std::path::Path;

use npyz::half::f16;
use npyz::{DType, Deserialize, TypeChar, TypeRead};

use super::not_a_table;
use crate::file::FileError;
use crate::limits::MAX_LINE_BYTES;

type Decode<T> = Box<dyn Fn(&[u8]) -> io::Result<T>>;

pub(super) enum Decoder {
    Number(Decode<f64>),
    Text(Decode<String>),
}

pub(super) fn name_of(dtype: &DType) -> String {
    let DType::Plain(plain) = dtype else { return "records".to_owned() };
    let bits = plain.size_field().saturating_mul(8);
    match plain.type_char() {
        TypeChar::Bool => "bool".to_owned(),
        TypeChar::Int => format!("int{bits}"),
        TypeChar::Uint => format!("uint{bits}"),
        TypeChar::Float => format!("float{bits}"),
        TypeChar::Complex => format!("complex{bits}"),
        TypeChar::DateTime => "datetime64".to_owned(),
        TypeChar::TimeDelta => "timedelta64".to_owned(),
        TypeChar::ByteStr | TypeChar::UnicodeStr => "strings".to_owned(),
        TypeChar::Object => "pickled objects".to_owned(),
        _ => format!("values of type {plain}"),
    }
}

/// Whether a field without a name is only the gap that aligns the next.
pub(super) fn is_padding(dtype: &DType) -> bool {
    matches!(dtype, DType::Plain(plain) if plain.type_char() == TypeChar::RawData)
        && dtype.num_bytes().is_some_and(|bytes| bytes <= MAX_LINE_BYTES)
}

/// With the bytes of one value.
pub(super) fn decoder(path: &Path, dtype: &DType) -> Result<(Decoder, usize), FileError> {
    fn number<T: Deserialize + 'static>(dtype: &DType, widen: fn(T) -> f64) -> Option<Decoder> {
        let reader = T::reader(dtype).ok()?;
        Some(Decoder::Number(Box::new(move |bytes| reader.read_one(bytes).map(widen))))
    }
    let kind = if let DType::Plain(plain) = dtype { Some(plain.type_char()) } else { None };
    let decoder = match (kind, dtype.num_bytes()) {
        (Some(TypeChar::Bool), _) => number::<bool>(dtype, f64::from),
        (Some(TypeChar::Int), Some(1)) => number::<i8>(dtype, f64::from),
        (Some(TypeChar::Int), Some(2)) => number::<i16>(dtype, f64::from),
        (Some(TypeChar::Int), Some(4)) => number::<i32>(dtype, f64::from),
        (Some(TypeChar::Int), _) => number::<i64>(dtype, |value| value as f64),
        (Some(TypeChar::Uint), Some(1)) => number::<u8>(dtype, f64::from),
        (Some(TypeChar::Uint), Some(2)) => number::<u16>(dtype, f64::from),
        (Some(TypeChar::Uint), Some(4)) => number::<u32>(dtype, f64::from),
        (Some(TypeChar::Uint), _) => number::<u64>(dtype, |value| value as f64),
        (Some(TypeChar::Float), Some(2)) => number::<f16>(dtype, f64::from),
        (Some(TypeChar::Float), Some(4)) => number::<f32>(dtype, f64::from),
        (Some(TypeChar::Float), _) => number::<f64>(dtype, f64::from),
        (Some(TypeChar::ByteStr | TypeChar::UnicodeStr), Some(1..=MAX_LINE_BYTES)) => {
            String::reader(dtype)
                .ok()
                .map(|reader| Decoder::Text(Box::new(move |bytes| reader.read_one(bytes))))
        }
        _ => None,
    };
    let found =
        || not_a_table(path, format!("it holds {}; convert them by astype(float)", name_of(dtype)));
    decoder.zip(dtype.num_bytes()).ok_or_else(found)
}
