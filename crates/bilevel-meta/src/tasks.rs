//! Drawing tasks, and dealing their images to the agents.

use std::collections::HashMap;
use std::ops::Range;

use bilevel::data::Partition;
use rand::RngExt;
use rand::seq::index::sample;

use crate::features::View;
use crate::images::Images;
use crate::random::{Purpose, stream};
use crate::settings::USUAL_SHOTS;
use crate::{Error, Result};

/// Images with their classes in a task, which are numbered from 0.
#[derive(Clone, Default)]
pub(crate) struct Part {
    pub(crate) views: Vec<View>,
    pub(crate) labels: Vec<usize>,
}

/// The part that a head is fitted on, and the part that judges it.
pub(crate) type Task = [Part; 2];

#[derive(Clone, Copy)]
pub(crate) struct TaskSize {
    pub(crate) ways: usize,
    pub(crate) shots: usize,
}

impl TaskSize {
    /// A size that both the training and the test images can fill.
    pub(crate) fn new(ways: usize, shots: Option<usize>, sets: &[Images; 2]) -> Result<Self> {
        let counts = sets.iter().flat_map(|set| &set.classes).map(|class| class.images.len() / 2);
        let shots = shots.unwrap_or(counts.fold(USUAL_SHOTS, usize::min).max(1));
        for (role, Images { classes, .. }) in ["training", "test"].into_iter().zip(sets) {
            if classes.len() < ways {
                return Err(Error::TooFewClasses { role, ways, classes: classes.len() });
            }
            let smallest = classes.iter().min_by_key(|class| class.images.len());
            if let Some(class) = smallest.filter(|class| class.images.len() / 2 < shots) {
                let (class, images) = (class.name.clone(), class.images.len());
                return Err(Error::TooFewImages { role, class, images, shots });
            }
        }
        Ok(Self { ways, shots })
    }

    /// The images in each part.
    pub(crate) fn images(self) -> usize {
        self.ways * self.shots
    }

    /// The labels of each part.
    fn labels(self) -> impl Iterator<Item = usize> {
        (0..self.images()).map(move |at| at / self.shots)
    }

    /// Each task shifts each image in a way of its own, so that few images make many views.
    pub(crate) fn draw(
        self,
        images: &Images,
        count: usize,
        shift: i16,
        seed: u64,
        purpose: Purpose,
    ) -> Vec<Task> {
        let task = |index: usize| {
            let mut rng = stream(seed, purpose, index);
            let mut task =
                [(); 2].map(|()| Part { views: Vec::new(), labels: self.labels().collect() });
            for class in sample(&mut rng, images.classes.len(), self.ways) {
                let members = &images.classes[class].images;
                for (at, member) in
                    sample(&mut rng, members.len(), 2 * self.shots).into_iter().enumerate()
                {
                    let shift = [(); 2].map(|()| rng.random_range(-shift..=shift));
                    task[at / self.shots].views.push(View { image: members[member], shift });
                }
            }
            task
        };
        (0..count).map(task).collect()
    }
}

/// Which agent holds each image of a task.
pub(crate) enum Owners {
    /// By its place in its part, so by its class in the task. The paper's split is of this kind.
    ByPlace(Vec<usize>),
    ByImage(HashMap<usize, usize>),
}

impl Owners {
    pub(crate) fn new(
        partition: Partition,
        images: &Images,
        size: TaskSize,
        agents: usize,
        seed: u64,
    ) -> Result<Self> {
        let owners = |labels: Vec<usize>| -> Result<Vec<usize>> {
            let targets: Vec<f64> = labels.iter().map(|&label| label as f64).collect();
            let mut owners = vec![0; labels.len()];
            for (agent, held) in partition.assign(&targets, agents, seed)?.into_iter().enumerate() {
                held.into_iter().for_each(|at| owners[at] = agent);
            }
            Ok(owners)
        };
        if let Partition::ClassShare(_) = partition {
            return owners(size.labels().collect()).map(Self::ByPlace);
        }
        let (images, labels): (Vec<_>, Vec<_>) = images.labelled().unzip();
        Ok(Self::ByImage(images.into_iter().zip(owners(labels)?).collect()))
    }

    /// For each hosted agent, its share of every task.
    pub(crate) fn deal(&self, tasks: &[Task], hosted: Range<usize>) -> Vec<Vec<Task>> {
        let mut shares = vec![vec![Task::default(); tasks.len()]; hosted.len()];
        for (index, task) in tasks.iter().enumerate() {
            for (role, Part { views, labels }) in task.iter().enumerate() {
                for (place, (&view, &label)) in views.iter().zip(labels).enumerate() {
                    let owner = match self {
                        Self::ByPlace(owners) => owners[place],
                        Self::ByImage(owners) => owners[&view.image],
                    };
                    if hosted.contains(&owner) {
                        let share = &mut shares[owner - hosted.start][index][role];
                        share.views.push(view);
                        share.labels.push(label);
                    }
                }
            }
        }
        shares
    }
}
