//! Applying a model to files of rows, a part at a time.

use std::io::{self, Write};
use std::path::PathBuf;

use bilevel::data::TableSettings;
use bilevel::problem::{Loss, Predictions, Schema};
use bilevel::setting::Fraction;
use bilevel_app::Result;
use bilevel_app::format::csv::Writer;
use bilevel_app::format::{counted, percent, significant};
use bilevel_app::model::RowModel;

use crate::terminal;

pub(super) fn predict(
    model: &RowModel,
    inputs: &[PathBuf],
    settings: &TableSettings,
    keep: &[String],
    site: Option<&str>,
    (with_probabilities, threshold): (bool, Option<Fraction>),
) -> Result<()> {
    let schema = model.schema();
    let classes = &schema.classes[..if with_probabilities { schema.classes.len() } else { 0 }];
    let probabilities = classes.iter().map(|&class| format!("probability_{}", schema.label(class)));
    let names = keep.iter().cloned().chain(["prediction".to_owned()]).chain(probabilities);
    // It waits for the first rows, so that a file that is refused at once leaves no output.
    let mut header = Some(names);
    let (mut output, mut score) = (Writer::new(io::stdout().lock()), Score::default());
    for path in inputs {
        let mut file = model.predict_input(&path.into(), settings, keep, site)?;
        loop {
            let mut part = file.next_part()?;
            if let Some((part, threshold)) = part.as_mut().zip(threshold) {
                let chances = part.probabilities.iter().skip(1).step_by(2);
                part.predictions = chances
                    .map(|&chance| schema.classes[usize::from(chance > threshold.get())])
                    .collect();
            }
            let written =
                header.take().map_or(Ok(()), |names| output.row(names.map(terminal::cells())));
            let written = written.and_then(|()| {
                part.iter().try_for_each(|part| write(&mut output, schema, part, classes.len()))
            });
            if !terminal::is_still_read(written.and_then(|()| output.flush()))? {
                return Ok(());
            }
            let Some(part) = part else { break };
            score.add(part, schema);
        }
        terminal::warn(file.notices().iter().map(|notice| format!("{}: {notice}", path.display())));
    }
    score.describe(schema).iter().for_each(|line| terminal::note(line));
    Ok(())
}

fn write(
    output: &mut Writer<impl Write>,
    schema: &Schema,
    part: &Predictions,
    classes: usize,
) -> io::Result<()> {
    let shown = terminal::cells();
    for (row, &prediction) in part.predictions.iter().enumerate() {
        let kept = part.kept.iter().map(|column| column[row].clone());
        let probabilities = part.probabilities[row * classes..][..classes].iter();
        // Events may have names, but a hazard is a number.
        let label = if schema.classes.is_empty() {
            prediction.to_string()
        } else {
            schema.label(prediction)
        };
        let texts = kept.chain([label]).map(shown);
        output.row(texts.chain(probabilities.map(|probability| format!("{probability:?}"))))?;
    }
    Ok(())
}

/// Over the rows that have a label.
#[derive(Default)]
struct Score {
    rows: usize,
    correct: usize,
    unknown: usize,
    squared_error: f64,
    deviance: f64,
    /// Concordance compares all rows with each other.
    hazards: Vec<Predictions>,
}

impl Score {
    fn add(&mut self, mut part: Predictions, schema: &Schema) {
        if schema.loss == Loss::Cox {
            part.kept.clear();
            return self.hazards.push(part);
        } else if schema.loss == Loss::Poisson {
            let (scores, rows) = Predictions::score_outcomes(&[part], schema);
            self.deviance += scores.test_deviance.unwrap_or(0.0) * rows as f64;
            return self.rows += rows;
        }
        for (prediction, target) in
            part.predictions.iter().zip(&part.targets).filter(|(_, target)| !target.is_nan())
        {
            self.rows += 1;
            self.unknown += usize::from(!schema.classes.contains(target));
            self.correct += usize::from(prediction == target);
            self.squared_error += (prediction - target).powi(2);
        }
    }

    fn describe(&self, schema: &Schema) -> Option<String> {
        if schema.loss == Loss::Cox {
            let (scores, rows) = Predictions::score_outcomes(&self.hazards, schema);
            return Some(format!(
                "concordance {:.4} over all {}",
                scores.test_concordance?,
                counted(rows, "labelled row")
            ));
        }
        let score = match schema.classes[..] {
            [] if schema.loss == Loss::Poisson => {
                format!("deviance {}", significant(self.deviance / self.rows as f64, 6))
            }
            [] => {
                format!("RMSE {}", significant((self.squared_error / self.rows as f64).sqrt(), 6))
            }
            _ => format!("accuracy {}", percent(self.correct as f64 / self.rows as f64)),
        };
        let unknown = match self.unknown {
            count @ 1.. if !schema.classes.is_empty() => {
                format!(", of which {count} have a label that the model does not know")
            }
            _ => String::new(),
        };
        (self.rows > 0)
            .then(|| format!("{score} on {}{unknown}", counted(self.rows, "labelled row")))
    }
}
