//! What the penalties add to a total of the data's terms. All agents can work that out alike.

use itertools::izip;
use rayon::prelude::*;

use super::Ridge;
use crate::vector::{add_scaled, weighted_square, widely};

impl Ridge {
    /// Turns the data's l and f, and its grad l, H v - grad f and H d, into the problem's. Returns gx and J d.
    pub(crate) fn complete(
        &self,
        x: &[f64],
        models @ [y, ..]: [&[f64]; 3],
        [inner_loss, outer_loss]: &mut [f64; 2],
        vectors: &mut [f64],
    ) -> [Vec<f64>; 2] {
        let mut penalties = vec![0.0; self.inputs];
        self.write_penalties(x, &mut penalties);
        let each = vectors.par_chunks_mut(y.len()).zip(models).enumerate();
        let products: Vec<_> = each
            .map(|(at, (vector, model))| self.add_penalties(&penalties, [model, y], at > 0, vector))
            .collect();
        *inner_loss +=
            y.chunks(self.inputs).map(|row| weighted_square(row, &penalties)).sum::<f64>() / 2.0;
        let [along_v, turn] = [1, 2].map(|at| match (x, &products[at][..self.squares.len()]) {
            ([_], each) => vec![each.iter().sum()],
            (_, each) => each.to_vec(),
        });
        let mut gx = Vec::from_iter(along_v.iter().map(|product| -product));
        self.prior.add_gradient(x, *outer_loss, &mut gx);
        *outer_loss = self.prior.objective(x, *outer_loss).0;
        [gx, turn]
    }

    /// `vector += P model`. Returns any J times the model, which is `P_j y[:, j] . model[:, j]` for feature j.
    fn add_penalties(
        &self,
        penalties: &[f64],
        [model, y]: [&[f64]; 2],
        wants_product: bool,
        vector: &mut [f64],
    ) -> Vec<f64> {
        let mut product = vec![0.0; if wants_product { self.inputs } else { 0 }];
        let mut add = |at: usize, row: &mut [f64]| {
            let [model, y] = [model, y].map(|all| &all[at * self.inputs..]);
            widely(
                #[inline(always)]
                || {
                    izip!(row, penalties, model).for_each(|(sum, p, entry)| *sum += p * entry);
                    izip!(&mut product, penalties, model, y)
                        .for_each(|(sum, p, a, b)| *sum += p * a * b);
                },
            );
        };
        // Under softmax, the first class has minus the sum of the others' terms.
        let (first, others) = vector.split_at_mut(self.inputs);
        for (at, row) in (1..).zip(others.chunks_mut(self.inputs)) {
            add_scaled(first, -1.0, row);
            add(at, row);
        }
        add(0, first);
        product
    }
}
