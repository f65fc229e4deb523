//! How the model does on each agent's own rows.

use std::io::{self, Write};

use bilevel::problem::{Loss, SiteScore};
use itertools::Itertools;

use crate::format::csv::{self, Row};
use crate::format::{percent, significant};
use crate::problems::{Excerpt, Finding};
use crate::store::names::SITES;

const MOST_PRINTED: usize = 12;

pub(in crate::problems) struct Sites {
    pub(in crate::problems) scores: Vec<SiteScore>,
    pub(in crate::problems) loss: Loss,
    /// Whether the sites have no effects of their own.
    pub(in crate::problems) is_common: bool,
}

impl Finding for Sites {
    fn file(&self) -> &'static str {
        SITES
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Row> + '_> {
        Box::new(self.scores.iter().map(csv::fields))
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let is_used = |key: &String| self.rows().any(|row| !row[key].is_null());
        let columns = self.rows().take(1).flatten().map(|(key, _)| key).filter(is_used);
        csv::write(file, &columns.collect_vec(), self.rows())
    }

    fn in_report(&self) -> Excerpt {
        let measure = match self.loss {
            Loss::Squared => "RMSE",
            Loss::Poisson => "deviance",
            Loss::Cox => "concordance",
            _ => "accuracy",
        };
        let score = |accuracy: Option<f64>, error: Option<f64>| {
            accuracy.map(percent).or(error.map(|error| significant(error, 4))).unwrap_or("-".into())
        };
        let cells = |site: &SiteScore| {
            vec![
                site.agent.to_string(),
                site.site.clone().unwrap_or("-".into()),
                site.train_rows.to_string(),
                site.validation_rows.to_string(),
                score(
                    site.validation_accuracy,
                    site.validation_rmse
                        .or(site.validation_deviance)
                        .or(site.validation_concordance),
                ),
                site.test_rows.to_string(),
                score(
                    site.test_accuracy,
                    site.test_rmse.or(site.test_deviance).or(site.test_concordance),
                ),
            ]
        };
        let header =
            ["agent", "site", "training rows", "validation rows", measure, "test rows", measure];
        let mut table = vec![header.map(String::from).to_vec()];
        table.extend(self.scores.iter().map(cells));
        if self.scores.iter().all(|site| site.test_rows == 0) {
            table.iter_mut().for_each(|row| row.truncate(5));
        }
        if self.scores.iter().all(|site| site.validation_rows == 0) {
            table.iter_mut().for_each(|row| drop(row.drain(3..5)));
        }
        let model =
            if self.is_common { "the common model" } else { "the model with each site's effects" };
        let introduction = format!("How {model} does on each agent's own rows. The numbers are in");
        Excerpt { heading: "Sites", introduction, table }
    }

    fn in_text(&self) -> Option<Vec<Vec<String>>> {
        let are_named = self.scores.iter().any(|site| site.site.is_some());
        (are_named && self.scores.len() <= MOST_PRINTED).then(|| self.in_report().table)
    }
}
