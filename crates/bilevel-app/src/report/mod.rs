//! What is told of one run or of a comparison: as text, as a summary, and as `report.html`.

mod chart;
mod curves;
mod effects;
mod measure;
mod page;
mod pictures;
mod section;
pub(crate) mod study;
pub(crate) mod summary;
pub mod text;
mod trial;

pub(crate) use section::{STEP, Section, Variant};
pub(crate) use trial::Trial;

use crate::error::Result;
use crate::problems::Finding;
use crate::store::Draft;
use crate::store::names::{FIGURES, REPORT};
use crate::study::Study;

pub(crate) struct Report<'a> {
    /// The subcommand that `settings` is for.
    pub(crate) command: &'static str,
    pub(crate) settings: String,
    pub(crate) missing_runs: usize,
    pub(crate) findings: &'a [Box<dyn Finding>],
    pub(crate) study: Option<&'a Study>,
    pub(crate) warnings: Vec<String>,
    pub(crate) sections: Vec<Section<'a>>,
}

struct Figure {
    /// Its file's name, which never holds a user's text.
    name: String,
    caption: String,
    svg: String,
}

/// Figures under one heading.
struct Gallery {
    /// The finding that it goes with, if it is of the model and not of the optimizer.
    beside: Option<&'static str>,
    heading: &'static str,
    introduction: String,
    figures: Vec<Figure>,
}

impl Report<'_> {
    pub(crate) fn save(&self, draft: &Draft<'_>) -> Result<()> {
        let sections = self.drawn();
        for (number, (_, galleries)) in (1..).zip(&sections) {
            let prefix = if sections.len() > 1 { format!("{number}-") } else { String::new() };
            for Figure { name, svg, .. } in galleries.iter().flat_map(|gallery| &gallery.figures) {
                draft.write_text(&format!("{FIGURES}/{prefix}{name}.svg"), svg)?;
            }
        }
        draft.write_text(REPORT, &page::render(self, &sections).into_string())
    }

    pub(crate) fn page(&self) -> String {
        page::render(self, &self.drawn()).into_string()
    }

    fn drawn(&self) -> Vec<(&Section<'_>, Vec<Gallery>)> {
        let galleries = |section| {
            let of_study = self.study.into_iter().flat_map(study::galleries);
            let all = [
                effects::all(section),
                curves::progress(section),
                curves::sweeps(section),
                pictures::all(section),
            ];
            (section, of_study.chain(all).filter(|gallery| !gallery.figures.is_empty()).collect())
        };
        self.sections.iter().map(galleries).collect()
    }
}
