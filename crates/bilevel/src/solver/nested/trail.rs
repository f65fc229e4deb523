//! Where y will be at a scan's next point.
//!
//! Under high penalties y shrinks by a fixed factor from point to point, and under low ones its steps do. On
//! separable classes it never stops, and takes equal steps. So the next step is like the last, shortened as that was.

use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, norm};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trail {
    /// y at the last point, and the length of the step to it. They are empty and 0 until they are known.
    y: Vec<f64>,
    length: f64,
}

impl Trail {
    /// Takes the solved y, and moves it on.
    pub(super) fn extend(&mut self, y: &mut [f64]) {
        if self.y.is_empty() {
            return y.clone_into(&mut self.y);
        }
        add_scaled(&mut self.y, -1.0, y);
        let before = std::mem::replace(&mut self.length, norm(&self.y));
        let share = if before > 0.0 { (self.length / before).min(1.0) } else { 0.0 };
        for (now, back) in y.iter_mut().zip(&mut self.y) {
            (*now, *back) = (*now - share * *back, *now);
        }
    }
}

#[test]
fn it_foresees_steps_that_are_equal_or_shrink_alike_and_makes_none_longer() {
    for (points, next) in
        [([1.0, 3.0, 5.0], 7.0), ([64.0, 8.0, 1.0], 0.125), ([1.0, 2.0, 6.0], 10.0)]
    {
        let mut trail = Trail::default();
        let moved = points.map(|point| {
            let mut y = [point, 9.0];
            trail.extend(&mut y);
            y
        });
        assert_eq!(moved, [points[0], points[1], next].map(|entry| [entry, 9.0]));
    }
}
