//! Copying NumPy's arrays, whatever their order and strides, into a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use bilevel::data::{self, CompressedRows};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

type Sparse<'py> =
    (usize, PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, f64>);

/// The columns that stay verbatim, and the rows' weights.
type OfRows<'py> = (Vec<usize>, Option<PyReadonlyArray1<'py, f64>>);

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Arrays(pub(crate) Arc<data::Arrays>);

#[pymethods]
impl Arrays {
    #[new]
    fn new(
        name: String,
        columns: Option<Vec<String>>,
        values: PyReadonlyArray2<'_, f64>,
        words: BTreeMap<usize, Vec<String>>,
        categorical: Vec<usize>,
        sparse: Option<Sparse<'_>>,
        of_rows: OfRows<'_>,
    ) -> Self {
        let (mut arrays, values) = (data::Arrays::default(), values.as_array());
        (arrays.name, arrays.header, arrays.words, arrays.categorical) =
            (name, columns, words, categorical);
        (arrays.width, arrays.values) = (values.ncols(), values.iter().copied().collect());
        (arrays.verbatim, arrays.weights) =
            (of_rows.0, of_rows.1.map(|all| all.as_array().to_vec()));
        arrays.sparse = sparse.map(|(width, bounds, columns, values)| {
            // A negative index becomes a huge one, which is refused.
            let [bounds, columns] = [bounds, columns]
                .map(|indices| indices.as_array().iter().map(|&at| at as usize).collect());
            CompressedRows { width, bounds, columns, values: values.as_array().to_vec() }
        });
        Self(Arc::new(arrays))
    }
}
