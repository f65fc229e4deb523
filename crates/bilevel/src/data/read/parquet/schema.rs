//! A Parquet file's columns, in the order of its CSV, and what each holds.

use std::collections::HashMap;

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::value::Kind;

/// The digits of the widest decimal.
const MAX_SCALE: i32 = 76;

pub(super) struct Column {
    pub(super) name: String,
    /// Its position among the stored columns and its kind, or else what it holds that is no cell.
    pub(super) storage: Result<(usize, Kind), &'static str>,
}

pub(super) fn columns(file: &FileMetaData) -> Vec<Column> {
    let schema = file.schema_descr();
    let column = |name: &str| Column { name: name.to_owned(), storage: Err("nested values") };
    let fields = schema.root_schema().get_fields();
    let mut columns: Vec<_> = fields.iter().map(|field| column(field.name())).collect();
    for (leaf, stored) in schema.columns().iter().enumerate() {
        let root = schema.get_column_root_idx(leaf);
        let info = fields[root].get_basic_info();
        let is_list = info.has_repetition() && info.repetition() == Repetition::REPEATED;
        if fields[root].is_primitive() && !is_list {
            columns[root].storage = kind(stored).map(|kind| (leaf, kind));
        }
    }

    // pandas stores its index last, where it would be taken for the label, but writes it first in CSV.
    let index = index_of_pandas(file);
    columns.sort_by_key(|column| {
        (!is_row_labels(&column.name), index.get(&column.name).copied().unwrap_or(usize::MAX))
    });
    columns.dedup_by(|later, _| is_row_labels(&later.name));
    for Column { name, .. } in &mut columns {
        *name = if is_row_labels(name) { "" } else { name.trim() }.to_owned();
    }
    columns
}

/// What pandas and Dask call an index that has no name.
fn is_row_labels(name: &str) -> bool {
    (name.starts_with("__index_level_") && name.ends_with("__")) || name == "__null_dask_index__"
}

/// The names of its columns, with their order.
fn index_of_pandas(file: &FileMetaData) -> HashMap<String, usize> {
    #[derive(serde::Deserialize)]
    struct Frame {
        /// An index that only counts is described here, and has no column.
        index_columns: Vec<serde_json::Value>,
    }
    let entry = file.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    let frame = entry.and_then(|entry| serde_json::from_str::<Frame>(entry.value.as_ref()?).ok());
    let levels = frame.iter().flat_map(|frame| &frame.index_columns);
    levels.filter_map(|level| level.as_str().map(str::to_owned)).zip(0..).collect()
}

/// Older writers give only a converted type, and newer ones a logical type too.
fn kind(column: &ColumnDescriptor) -> Result<Kind, &'static str> {
    use ConvertedType as Converted;
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    };
    let is_fixed = column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
    Ok(match (column.logical_type_ref(), column.converted_type()) {
        _ if is_fixed && column.type_length() <= 0 => return Err("values of no length"),
        (Some(LogicalType::Timestamp(stamp)), _) => {
            Kind::Moment { nanos: nanos(&stamp.unit), is_utc: stamp.is_adjusted_to_u_t_c }
        }
        (Some(LogicalType::Time(time)), _) => Kind::Time { nanos: nanos(&time.unit) },
        (Some(LogicalType::Float16), _) => Kind::Half,
        (Some(LogicalType::Uuid), _) => Kind::Uuid,
        (Some(LogicalType::Geometry(_) | LogicalType::Geography(_)), _) => return Err("shapes"),
        (_, Converted::BSON) => return Err("nested values"),
        (_, Converted::INTERVAL) => return Err("intervals"),
        (_, Converted::DECIMAL) => match column.type_scale() {
            scale @ 0..=MAX_SCALE => Kind::Decimal { scale: scale as usize },
            _ => return Err("decimals of too many digits"),
        },
        (_, Converted::DATE) => Kind::Date,
        (_, Converted::TIME_MILLIS) => Kind::Time { nanos: nanos(&TimeUnit::MILLIS) },
        (_, Converted::TIME_MICROS) => Kind::Time { nanos: nanos(&TimeUnit::MICROS) },
        (_, Converted::TIMESTAMP_MILLIS) => {
            Kind::Moment { nanos: nanos(&TimeUnit::MILLIS), is_utc: true }
        }
        (_, Converted::TIMESTAMP_MICROS) => {
            Kind::Moment { nanos: nanos(&TimeUnit::MICROS), is_utc: true }
        }
        (_, Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64) => {
            Kind::Unsigned
        }
        _ => Kind::Plain,
    })
}
