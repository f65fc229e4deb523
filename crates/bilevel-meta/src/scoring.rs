//! Judging features on tasks that training never saw, each with a freshly fitted head.

use bilevel::problem::Scores;
use faer::Mat;
use rayon::prelude::*;

use crate::features::{Extractor, View};
use crate::head::{self, Outputs};
use crate::images::Images;
use crate::tasks::{Part, Task};

/// A 95% confidence interval reaches this many standard errors to each side.
const STANDARD_ERRORS: f64 = 1.96;

pub(crate) struct TestTasks {
    images: Images,
    tasks: Vec<Task>,
    /// The images that any task has, in ascending order.
    used: Vec<usize>,
}

impl TestTasks {
    pub(crate) fn new(images: Images, tasks: Vec<Task>) -> Self {
        let used = distinct_images(&tasks);
        Self { images, tasks, used }
    }

    pub(crate) fn score(&self, extractor: &Extractor, ways: usize, ridge: f64) -> Scores {
        let views = self.used.iter().copied().map(View::from).collect();
        let pass = extractor.forward(&self.images, views, false);
        let features = |part: &Part| {
            let rows =
                part.views.iter().map(|view| self.used.partition_point(|&used| used < view.image));
            let (rows, all) = (rows.collect::<Vec<_>>(), pass.features());
            Mat::from_fn(rows.len(), all.ncols(), |row, column| all[(rows[row], column)])
        };
        let score = |[examples, queries]: &Task| {
            let head = head::fit(features(examples).as_ref(), &examples.labels, ways, ridge);
            let (features, labels) = (features(queries), &queries.labels);
            let predictions = head::predict(features.as_ref(), head.as_ref());
            let right =
                predictions.iter().zip(labels).filter(|(guess, label)| guess.0 == **label).count();
            let loss = Outputs::new(features.as_ref(), labels, head.as_ref()).loss;
            (right as f64 / labels.len() as f64, loss / labels.len() as f64)
        };
        let (accuracies, losses): (Vec<f64>, Vec<f64>) = self.tasks.par_iter().map(score).unzip();

        let count = self.tasks.len() as f64;
        let [accuracy, loss] =
            [&accuracies, &losses].map(|values| values.iter().sum::<f64>() / count);
        let variance = accuracies.iter().map(|of_task| (of_task - accuracy).powi(2)).sum::<f64>()
            / (count - 1.0);
        let mut scores = Scores::default();
        (scores.test_accuracy, scores.test_loss) = (Some(accuracy), Some(loss));
        scores.test_accuracy_margin = Some(STANDARD_ERRORS * (variance / count).sqrt());
        scores
    }
}

/// The images of some tasks, in ascending order and each once.
pub(crate) fn distinct_images(tasks: &[Task]) -> Vec<usize> {
    let views = tasks.iter().flatten().flat_map(|part| &part.views);
    let mut images: Vec<usize> = views.map(|view| view.image).collect();
    images.sort_unstable();
    images.dedup();
    images
}
