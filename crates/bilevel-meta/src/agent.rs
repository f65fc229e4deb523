//! One agent's losses and their derivatives. It keeps a batch's features while x stands still.

use std::cell::LazyCell;

use bilevel::problem::{Precision, Query, Terms};
use faer::{Mat, MatRef, Scale};

use crate::features::{Extractor, FeatureMap, Pass};
use crate::head::Outputs;
use crate::images::Images;
use crate::tasks::{Part, Task, TaskSize};

/// The pixels of the largest batch whose tapes are kept. They take about 250 MB at the usual width.
const MOST_TAPED_PIXELS: usize = 4 << 20;

/// What all agents have alike.
pub(crate) struct Common {
    pub(crate) images: Images,
    pub(crate) map: FeatureMap,
    pub(crate) precision: Precision,
    pub(crate) size: TaskSize,
    pub(crate) agents: usize,
}

pub(crate) struct Agent {
    /// Its share of every task.
    shares: Vec<Task>,
    kept: Option<Kept>,
}

struct Kept {
    x: Vec<f64>,
    tasks: Vec<usize>,
    extractor: Extractor,
    /// Those of the training and the validation images, each once it is needed.
    passes: [Option<Pass>; 2],
}

/// One loss over the tasks of a call: the mean of their heads' cross-entropies.
struct Loss<'a> {
    common: &'a Common,
    extractor: &'a Extractor,
    parts: Vec<&'a Part>,
    y: &'a [f64],
    v: &'a [f64],
}

/// Where to write what is wanted of a loss.
#[derive(Default)]
struct Wanted<'a> {
    by_y: Option<&'a mut [f64]>,
    hessian_product: Option<&'a mut [f64]>,
    by_x: Option<&'a mut [f64]>,
    mixed_product: Option<&'a mut [f64]>,
}

impl Agent {
    pub(crate) fn new(shares: Vec<Task>) -> Self {
        Self { shares, kept: None }
    }

    pub(crate) fn evaluate(
        &mut self,
        common: &Common,
        query: &Query<'_>,
        index: usize,
        terms: &mut Terms,
    ) {
        let [x, y, v] = [query.x, query.y, query.v].map(|stack| stack.row(index));
        let Kept { extractor, passes: [training, validation], .. } = match self
            .kept
            .take()
            .filter(|kept| kept.tasks == query.tasks && bits(&kept.x) == bits(x))
        {
            Some(kept) => self.kept.insert(kept),
            None => self.kept.insert(Kept {
                extractor: Extractor::new(&common.map, x, common.precision),
                x: x.to_vec(),
                tasks: query.tasks.to_vec(),
                passes: [None, None],
            }),
        };
        let [inner, outer] = [0, 1].map(|role| {
            let parts = query.tasks.iter().map(|&task| &self.shares[task][role]).collect();
            Loss { common, extractor, parts, y, v }
        });

        let wanted = query.wanted;
        let of_inner = Wanted {
            by_y: wanted.inner_gradient.then_some(&mut terms.inner_gradient),
            hessian_product: wanted.hessian_product.then_some(&mut terms.hessian_product),
            mixed_product: wanted.mixed_product.then_some(&mut terms.mixed_product),
            by_x: None,
        };
        let of_outer = Wanted {
            by_y: wanted.outer_gradient_y.then_some(&mut terms.outer_gradient_y),
            by_x: wanted.outer_gradient_x.then_some(&mut terms.outer_gradient_x),
            ..Wanted::default()
        };
        let ((inner_loss, inner_images), (outer_loss, outer_images)) = rayon::join(
            || inner.evaluate(training, common.map.ridge.get(), wanted.inner_loss, of_inner),
            || outer.evaluate(validation, 0.0, wanted.outer_loss, of_outer),
        );
        (terms.inner_loss, terms.outer_loss) = (inner_loss, outer_loss);
        terms.rows_read = (inner_images + outer_images) as u64;
    }
}

impl Loss<'_> {
    /// The loss, and the number of images that had to be read for it.
    fn evaluate(
        &self,
        kept: &mut Option<Pass>,
        ridge: f64,
        wants_loss: bool,
        wanted: Wanted<'_>,
    ) -> (f64, usize) {
        let Wanted { mut by_y, mut hessian_product, by_x, mixed_product } = wanted;
        if !wants_loss
            && [&by_y, &hessian_product, &by_x, &mixed_product].iter().all(|term| term.is_none())
        {
            return (0.0, 0);
        }
        let (pass, images_read) = self.pass(kept);
        let Common { images, map, size, agents, .. } = self.common;
        // An agent's images count n times, so that the mean over agents is that over a task's images.
        let tasks = self.parts.len() as f64;
        let (weight, ridge) = (*agents as f64 / size.images() as f64 / tasks, ridge / tasks);

        let (mut loss, mut first, mut cotangent) = (0.0, 0, Vec::new());
        for (slot, Part { labels, .. }) in self.parts.iter().enumerate() {
            let block = slot * size.ways * map.features..(slot + 1) * size.ways * map.features;
            let [y, v] = [self.y, self.v].map(|all| {
                MatRef::from_row_major_slice(&all[block.clone()], size.ways, map.features)
            });
            let features = pass.features().subrows(first, labels.len());
            first += labels.len();

            let outputs = Outputs::new(features, labels, y);
            let residuals = &outputs.residuals;
            let change = LazyCell::new(|| outputs.change_along(features, v));
            loss += weight * outputs.loss + ridge / 2.0 * y.squared_norm_l2();
            let write = |term: &mut [f64], by_outputs: &Mat<f64>, penalized: MatRef<'_, f64>| {
                let sum =
                    by_outputs.transpose() * features * Scale(weight) + penalized * Scale(ridge);
                let entries = term[block.clone()].iter_mut().zip(by_rows(&sum));
                entries.for_each(|(entry, value)| *entry = value);
            };
            by_y.iter_mut().for_each(|term| write(term, residuals, y));
            hessian_product.iter_mut().for_each(|term| write(term, &change, v));
            if mixed_product.is_some() {
                cotangent.extend(by_rows(&((residuals * v + &*change * y) * Scale(weight))));
            } else if by_x.is_some() {
                cotangent.extend(by_rows(&(residuals * y * Scale(weight))));
            }
        }
        if let Some(gradient) = mixed_product.or(by_x) {
            self.extractor.backward(images, pass, &cotangent, gradient);
        }
        (loss, images_read)
    }

    fn pass<'k>(&self, kept: &'k mut Option<Pass>) -> (&'k mut Pass, usize) {
        if let Some(pass) = kept {
            return (pass, 0);
        }
        let Common { images, size, .. } = self.common;
        let pixels =
            2 * self.parts.len() * size.images() * images.shape.height * images.shape.width;
        let views: Vec<_> = self.parts.iter().flat_map(|part| &part.views).copied().collect();
        let count = views.len();
        (kept.insert(self.extractor.forward(images, views, pixels <= MOST_TAPED_PIXELS)), count)
    }
}

/// Bytes compare many times faster than numbers.
fn bits(values: &[f64]) -> &[u8] {
    bytemuck::cast_slice(values)
}

fn by_rows(matrix: &Mat<f64>) -> impl Iterator<Item = f64> + '_ {
    matrix.row_iter().flat_map(|row| row.iter().copied())
}
