//! What would leave a site, found without any connection.

use std::path::{Path, PathBuf};

use bilevel::data::{Allow, Notice, Policy, Rehearsal};
use bilevel_net::Site;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::federation::MAX_PEM_BYTES;
use super::{Membership, key_file};
use crate::error::Result;
use crate::format::{Lines, counted, table};
use crate::plan::Request;
use crate::report::summary;
use crate::toml_file::read_text;

pub struct Check {
    member: Membership,
    /// `None` for data that every site has in full.
    rehearsal: Option<Rehearsal>,
}

impl Check {
    /// Refuses what the site would refuse by itself. Its key need not be at hand.
    pub fn new(request: &Request, file: &Path, name: &str, key: Option<PathBuf>) -> Result<Self> {
        let member = Membership::new(request, file, name)?;
        let (is_given, key) = (key.is_some(), key_file(key, name));
        if is_given || key.exists() {
            Site::check(member.federation.clone(), name, &read_text(&key, MAX_PEM_BYTES)?)?;
        }
        Ok(Self { rehearsal: member.plan.rehearse()?, member })
    }

    pub fn wants_json(&self) -> bool {
        self.member.plan.settings.json
    }

    pub fn warnings(&self) -> Vec<String> {
        let notices = self.rehearsal.iter().flat_map(|own| &own.notices).map(Notice::to_string);
        chain(self.member.warning_of_no_masks(), notices).collect()
    }

    fn has_masks(&self) -> bool {
        self.member.plan.settings.secure_sums
    }

    fn categories(&self) -> impl Iterator<Item = (&str, &[String])> {
        let columns = self
            .rehearsal
            .iter()
            .flat_map(|own| &own.encoding)
            .flat_map(|encoding| encoding.columns());
        columns.map(|column| (column.name(), column.categories())).filter(|own| !own.1.is_empty())
    }

    pub fn summary(&self) -> Value {
        let Policy { min_rows, min_count, allowed, .. } = &self.member.party.policy;
        let categories: Value =
            self.categories().map(|(column, names)| (column, json!(names))).collect();
        let of_file = self.rehearsal.as_ref().map(|own| {
            json!({
                "train_rows": own.rows[0], "validation_rows": own.rows[1], "test_rows": own.rows[2],
                "columns": own.columns, "categories": categories, "classes": own.classes,
                "withheld_columns": own.withheld_columns,
            })
        });
        summary::versioned([
            json!({ "masked": self.has_masks(), "min_rows": min_rows, "min_count": min_count, "allow": allowed }),
            json!(of_file),
            summary::of_warnings(&self.warnings()),
        ])
    }

    pub fn text(&self) -> String {
        let numbers = match self.has_masks() {
            true => "Sent under masks, so that the others learn only the totals over all sites:",
            false => "Sent as numbers with no masks, which its neighbours can read:",
        };
        let sections = [
            ("No connection was opened.", self.overview()),
            ("Sent as text at the most, which every site can read:", self.named()),
            (numbers, self.summed()),
            ("Never sent:", self.kept()),
        ];
        sections.iter().map(|(heading, lines)| format!("{heading}\n{}", table(lines))).join("\n\n")
    }

    fn overview(&self) -> Lines {
        let Membership { federation, party, .. } = &self.member;
        let (own, Policy { min_rows, min_count, allowed, .. }) =
            (&federation.members[party.agent], &party.policy);
        let calls = if own.address.is_empty() {
            "no calls".to_owned()
        } else {
            format!("calls at {}", own.address)
        };
        let neighbour = |agent: usize| {
            let other = &federation.members[agent];
            let relay = federation
                .relay
                .as_ref()
                .filter(|_| own.address.is_empty() && other.address.is_empty());
            relay.map_or(other.name.clone(), |relay| {
                format!("{} (through the relay at {})", other.name, relay.address)
            })
        };
        let mut lines = vec![
            (
                "site",
                format!("{}, one of {}; it takes {calls}", own.name, federation.members.len()),
            ),
            ("neighbours", federation.graph.neighbours(party.agent).map(neighbour).join(", ")),
            (
                "policy",
                format!(
                    "{} under {}; {min_count} or more behind each category and class",
                    if allowed.contains(&Allow::WarnOnly) { "warns" } else { "declines" },
                    counted(*min_rows, "row")
                ),
            ),
        ];
        lines.extend(
            (!allowed.is_empty())
                .then(|| ("allows", allowed.iter().map(Allow::to_string).unique().join(", "))),
        );
        lines.push(match &self.rehearsal {
            Some(Rehearsal { rows: [train, validation, test], .. }) => {
                ("rows", format!("{train} training, {validation} validation and {test} test rows"))
            }
            None => (
                "data",
                format!(
                    "{}, of which every site has all",
                    self.member.plan.settings.data().display()
                ),
            ),
        });
        lines
    }

    fn named(&self) -> Lines {
        let quoted = |names: &[String]| names.iter().map(|name| format!("{name:?}")).join(", ");
        let mut lines = Lines::new();
        if let Some(Rehearsal { encoding, columns, classes, features: [features, _], .. }) =
            &self.rehearsal
        {
            lines.push(match encoding.as_ref().and_then(|encoding| encoding.label()) {
                Some(label) => ("columns", format!("{}; the label is {label:?}", quoted(columns))),
                None => (
                    "features",
                    format!("that there are {features}; with unused_features = skip, which it has"),
                ),
            });
            lines.extend(self.categories().map(|(column, names)| {
                ("categories", format!("of {column:?}: {}", quoted(names)))
            }));
            lines.push((
                "classes",
                if classes.is_empty() {
                    "none, since its labels are amounts".to_owned()
                } else {
                    quoted(classes)
                },
            ));
        }
        lines.push(("of the site", "its name, certificate, public keys, version and shared settings, and the rounds that it has saved".into()));
        lines
    }

    fn summed(&self) -> Lines {
        let Policy { min_bin_count, allowed, .. } = &self.member.party.policy;
        let mut lines = vec![
            ("set-up", "its counts of rows, categories and classes, and the means and spreads of columns and labels".to_owned()),
            ("solving", "losses with their gradients and Hessians, or its copy of the model".to_owned()),
            ("scoring", format!("losses, counts of correct predictions, and at the end bins of at least {min_bin_count} rows")),
        ];
        let is_additive = self.member.plan.settings.is_additive();
        let of_curves = format!(
            "counts between round numbers in each column, in groups of at least {min_bin_count} rows, and the size and reach of its own effects"
        );
        lines.extend(is_additive.then_some(("for curves", of_curves)));
        if let Some(Rehearsal { features: [features, needed], .. }) = &self.rehearsal {
            let stops =
                !allowed.contains(&Allow::SmallTotals) && !allowed.contains(&Allow::WarnOnly);
            let features = counted(*features, "feature");
            let needs = match is_additive {
                true => format!(
                    "for {features}, {needed} rows of the other sites, and 27 more for each curve"
                ),
                false => format!(
                    "for {features}, {needed} training and {needed} validation rows of the other sites"
                ),
            };
            lines.extend(stops.then_some(("totals need", needs)));
            lines.push((
                "not hidden",
                "totals of a category or of test rows that no other site has are its own; if one other has, that one can tell them"
                    .into(),
            ));
        }
        lines
    }

    fn kept(&self) -> Lines {
        let columns = self
            .rehearsal
            .iter()
            .flat_map(|own| &own.withheld_columns)
            .map(|name| format!("{name:?}"))
            .join(", ");
        let always = (
            "always",
            "its rows, its key, the names of its files, a private x, its own effects and its own scores".to_owned(),
        );
        chain(Some(("columns", columns)).filter(|line| !line.1.is_empty()), [always]).collect()
    }
}
