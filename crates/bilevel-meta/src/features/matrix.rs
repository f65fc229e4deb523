//! Matrices in slices, row by row, and their products.

use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use num_traits::Float;

pub(super) trait Real: Float + ComplexField + Into<f64> + 'static {
    /// The nearest number.
    fn of(value: f64) -> Self {
        Self::from(value).unwrap_or(Self::nan())
    }
}

impl Real for f32 {}
impl Real for f64 {}

pub(super) fn matrix<T>(values: &[T], columns: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

/// Writes or adds `left right` at the start of `product`.
pub(super) fn multiply<T: Real>(
    product: &mut [T],
    mode: Accum,
    left: MatRef<'_, T>,
    right: MatRef<'_, T>,
) {
    let (rows, columns) = (left.nrows(), right.ncols());
    let product = MatMut::from_row_major_slice_mut(&mut product[..rows * columns], rows, columns);
    faer::linalg::matmul::matmul(product, mode, left, right, T::one(), Par::Seq);
}

/// `left right` for the dense layers. `faer` sums in another order, so saved runs would not repeat.
pub(super) fn product<T: Real>(left: MatRef<'_, T>, right: MatRef<'_, T>) -> Vec<T> {
    let (rows, depth, columns) = (left.nrows(), left.ncols(), right.ncols());
    assert_eq!(depth, right.nrows());
    let mut product = vec![T::zero(); rows * columns];
    #[expect(unsafe_code, reason = "gemm has no safe interface")]
    #[rustfmt::skip]
    // SAFETY: each pointer comes with the size and the strides of the matrix that it points to.
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            product.as_mut_ptr(), 1, columns as isize, false,
            left.as_ptr(), left.col_stride(), left.row_stride(),
            right.as_ptr(), right.col_stride(), right.row_stride(),
            T::zero(), T::one(), false, false, false, gemm::Parallelism::None,
        )
    };
    product
}
