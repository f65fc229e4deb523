//! Whether each site has gained by joining.

use bilevel::study::Gain;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::{MOST_PRINTED, MOST_SHOWN, name, show, show_interval, texts, with_interval};
use crate::format::csv::{Row, into_fields};
use crate::problems::{Excerpt, Table};
use crate::store::names::WORTH;
use crate::study::{Assessment, AtSite, Study};

const BETTER_ALONE: &str = "better alone";
const BETTER_JOINTLY: &str = "better jointly";
const MOST_NAMED: usize = 10;

fn verdict(gain: &Gain) -> &'static str {
    match gain.interval {
        Some([low, _]) if low > 0.0 => BETTER_JOINTLY,
        Some([_, high]) if high < 0.0 => BETTER_ALONE,
        _ => "no clear difference",
    }
}

/// Each site that was tried alone, with its gains or with why it has none.
fn tried(assessment: &Assessment) -> impl Iterator<Item = (&AtSite, Result<&[Gain], String>)> {
    assessment.sites.iter().filter_map(|site| {
        Some((
            site,
            site.gains.as_ref()?.as_deref().map_err(|cause| format!("no model alone: {cause}")),
        ))
    })
}

/// The first in which any site was.
fn leading(study: &Study) -> Option<&Assessment> {
    study.assessments.iter().find(|own| tried(own).next().is_some())
}

fn rows(assessment: &Assessment, most_measures: usize) -> impl Iterator<Item = Row> {
    tried(assessment).flat_map(move |(site, gains)| {
        let of_gain = |own: &Gain| {
            let Gain { measure, joint, alone, gain, standard_error, interval } = *own;
            let cells = json!({ "measure": measure, "joint": joint, "alone": alone, "gain": gain, "standard_error": standard_error });
            chain(with_interval(cells, interval), into_fields(json!({ "verdict": verdict(own) }))).collect()
        };
        let rows: Vec<Row> = match gains {
            Ok(gains) => gains.iter().take(most_measures).map(of_gain).collect(),
            Err(cause) => vec![into_fields(json!({ "verdict": crate::settings::as_flags(&cause) }))],
        };
        let place = into_fields(json!({ "held_out": assessment.key(), "site": site.name, "rows": site.performance.rows }));
        rows.into_iter().map(move |row| chain(place.clone(), row).collect())
    })
}

/// Each site's row for the measure that it is judged by.
pub(super) fn summary(study: &Study) -> Option<Value> {
    Some(rows(leading(study)?, 1).map(Value::Object).collect())
}

pub(super) fn table(study: &Study) -> Option<Table> {
    let first = leading(study)?;
    let for_people = |most_measures: usize| {
        let of_site = |(site, gains): (&AtSite, Result<&[Gain], String>)| match gains {
            Err(_) => vec![texts([&site.name, "no model alone", "-", "-", "-", "-", "-"])],
            Ok(gains) => Vec::from_iter(gains.iter().take(most_measures).map(|own| {
                let [joint, alone, gain] = [own.joint, own.alone, own.gain].map(show);
                texts([
                    &site.name,
                    verdict(own),
                    &name(own.measure),
                    &joint,
                    &alone,
                    &gain,
                    &show_interval(own.interval),
                ])
            })),
        };
        let header =
            texts(["site", "worth joining?", "by", "joint", "alone", "gain", "95% interval"]);
        chain([header], tried(first).flat_map(of_site).take(MOST_SHOWN)).collect_vec()
    };
    let introduction = format!(
        "The joint model beside the same kind of model fitted to each site's rows alone, both scored on that site's held-out rows of the {}. A positive gain speaks for the joint model. A difference is clear if its 95% interval leaves out zero, and a site is judged by its first row. The numbers, and why any site has no model alone, are in",
        first.describe()
    );
    let excerpt =
        Excerpt { heading: "Was it worth joining?", introduction, table: for_people(usize::MAX) };
    let columns = [
        "held_out",
        "site",
        "rows",
        "measure",
        "joint",
        "alone",
        "gain",
        "standard_error",
        "low",
        "high",
        "verdict",
    ];
    let all = study.assessments.iter().flat_map(|own| rows(own, usize::MAX)).collect();
    Some(Table {
        printed: Some(for_people(1)).filter(|rows| rows.len() <= MOST_PRINTED),
        remark: Some(remark(first)),
        ..Table::new(WORTH, &columns, all, excerpt)
    })
}

fn remark(assessment: &Assessment) -> String {
    let with_verdict = |wanted: &str| {
        let is_so = |gains: &[Gain]| gains.first().map(verdict) == Some(wanted);
        let sites = tried(assessment).filter(|(_, gains)| gains.as_deref().is_ok_and(is_so));
        let names = sites.map(|(site, _)| &site.name).collect_vec();
        let more = if names.len() > MOST_NAMED {
            format!(" and {} more", names.len() - MOST_NAMED)
        } else {
            String::new()
        };
        (!names.is_empty()).then(|| names.iter().take(MOST_NAMED).join(", ") + &more)
    };
    let jointly = with_verdict(BETTER_JOINTLY)
        .map(|sites| format!("The joint model is clearly better for {sites}."));
    let alone = match with_verdict(BETTER_ALONE) {
        Some(sites) => format!("A model of the site's own rows is clearly better for {sites}."),
        None if jointly.is_some() => "No site that is listed does clearly better alone.".to_owned(),
        None => "No site that is listed does clearly better or worse by joining.".to_owned(),
    };
    chain(jointly, [alone]).join(" ")
}
