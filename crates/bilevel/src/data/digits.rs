//! The embedded digits: 1,797 handwritten digits of 8 x 8 counts, by E. Alpaydin and C. Kaynak
//! (UCI Machine Learning Repository, CC BY 4.0).

use std::path::Path;

use flate2::bufread::GzDecoder;

use super::{Dataset, Kind};
use crate::Result;
use crate::file::FileError;

const NAME: &str = "digits";
const FEATURES: usize = 64;

impl Dataset {
    /// The embedded digits of 8 x 8 counts up to 16: the rows to learn from, and every fifth to test on.
    pub fn digits() -> Result<(Self, Self)> {
        let text = GzDecoder::new(&include_bytes!("digits.csv.gz")[..]);
        let (mut values, mut targets) = (Vec::new(), Vec::new());
        for record in csv::ReaderBuilder::new().has_headers(false).from_reader(text).deserialize() {
            let mut row: Vec<f64> =
                record.map_err(|cause| FileError::from_io(Path::new(NAME), cause.into()))?;
            targets.extend(row.pop());
            values.extend(row);
        }
        let all = Self::dense(NAME, Kind::Table, values, FEATURES, targets)?;
        let (test, rest): (Vec<_>, Vec<_>) = (0..all.len()).partition(|row| row % 5 == 4);
        Ok((all.select(rest), all.select(test)))
    }
}
