//! Slips that would make a site name what is private. Each is planted at the first site, with a mark.

use bilevel::data::Header;
use bilevel::network::Masking;

use super::tap::{Guards, Site, Study, files};

fn has_leaked(mark: &str, sites: &[Site]) -> bool {
    let messages = sites.iter().flat_map(|site| &site.messages);
    let is_on_a_wire =
        messages.into_iter().any(|message| String::from_utf8_lossy(&message.bytes).contains(mark));
    let told = |site: &Site| match &site.result {
        Ok(learned) => format!("{:?} {:?}", learned.model.schema(), learned.notices),
        Err(error) => error.clone(),
    };
    is_on_a_wire || sites[1..].iter().any(|site| told(site).contains(mark))
}

/// The sites under each of the guards that must keep the mark in.
#[track_caller]
fn keeps(mark: &str, study: &Study, guards: &[Guards]) -> Vec<Vec<Site>> {
    assert!(has_leaked(mark, &study.run(Guards::Off)), "nothing was there to keep");
    let guarded = |&guards: &Guards| {
        let sites = study.run(guards);
        assert!(!has_leaked(mark, &sites), "{guards:?}");
        sites
    };
    guards.iter().map(guarded).collect()
}

const EVERY_FEDERATION: &[Guards] = &[Guards::OfNames, Guards::All];

fn outcome(is_ill: bool) -> &'static str {
    if is_ill { "ill" } else { "well" }
}

#[track_caller]
fn all_finish(sites: &[Site], notice: &str) {
    let each: Vec<_> = sites.iter().map(|site| site.result.as_ref().unwrap()).collect();
    assert!(each[0].notices.iter().any(|own| own.contains(notice)), "{:?}", each[0].notices);
    assert!(each.iter().all(|own| own.outcome.y == each[0].outcome.y));
}

#[track_caller]
fn error(site: &Site) -> &str {
    site.result.as_ref().err().unwrap()
}

#[test]
fn a_label_that_is_mistyped_elsewhere_makes_no_site_send_its_own() {
    for text_from in [149, 0] {
        let study = Study::of(files(
            |_| "a,b,cost\n",
            |(site, row, [a, b], _)| match site {
                0 => format!("{a},{b},424242.{row}1"),
                2 if row >= text_from => format!("{a},{b},{}", ["l2", "high"][row % 2]),
                _ => format!("{a},{b},{row}"),
            },
        ));
        for sites in keeps("424242", &study, EVERY_FEDERATION) {
            assert!(error(&sites[2]).contains("2.csv, line"), "{}", error(&sites[2]));
            assert!(!error(&sites[0]).contains("line") && !error(&sites[1]).contains("line"));
        }
    }
}

#[test]
fn a_small_site_names_no_label_if_another_has_amounts() {
    let mut study = Study::of(files(
        |_| "a,b,cost\n",
        |(site, row, [a, b], _)| {
            format!("{a},{b},{}", if site == 0 { 4242 + row % 7 } else { row })
        },
    ));
    study.data.table.label = Some("cost".into());
    for (guards, is_named) in [(Guards::Off, true), (Guards::OfNames, false), (Guards::All, false)]
    {
        let sites = study.run(guards);
        assert_eq!(
            sites[0].messages.iter().any(|message| message.sent.text.contains("4242")),
            is_named
        );
        assert!(sites[0].result.as_ref().unwrap().model.schema().classes.is_empty());
    }
}

#[test]
fn identifiers_stay_though_other_sites_have_categories_in_that_column() {
    // One row for each person, three, and ten.
    for (visits, name) in [(1, "MARK-"), (3, "MARK-"), (10, "MARK-00")] {
        let study = Study::of(files(
            |_| "a,b,who,state\n",
            |(site, row, [a, b], is_ill)| {
                let who = if site == 0 {
                    format!("{name}{}", row / visits)
                } else {
                    ["gp", "ward"][row % 2].into()
                };
                format!("{a},{b},{who},{}", outcome(is_ill))
            },
        ));
        let [lenient, strict] = &keeps("MARK", &study, EVERY_FEDERATION)[..] else {
            unreachable!()
        };
        all_finish(lenient, "look like identifiers are withheld: who");
        match visits {
            1 => assert!(error(&strict[0]).contains("is like an identifier")),
            _ => all_finish(strict, "look like identifiers are withheld: who"),
        }
    }
}

#[test]
fn the_values_of_a_column_that_one_site_has_stay() {
    let header = |site| if site == 0 { "doctor,a,b,state\n" } else { "a,b,state\n" };
    let study = Study::of(files(header, |(site, row, [a, b], is_ill)| {
        let doctor = if site == 0 { ["MARK One,", "MARK Two,"][row % 2] } else { "" };
        format!("{doctor}{a},{b},{}", outcome(is_ill))
    }));
    keeps("MARK", &study, EVERY_FEDERATION)
        .iter()
        .for_each(|sites| all_finish(sites, "but not their names: doctor"));
}

#[test]
fn a_first_row_is_not_sent_as_a_header() {
    // The settings say that all have one, or the row looks like one.
    for (header, first) in [
        (Some(Header::Yes), "MARK,0.5,ill"),
        (Some(Header::Yes), "MARK,0.5,unsure"),
        (None, "MARK,unknown,unsure"),
    ] {
        let mut study = Study::of(files(
            |site| if site == 0 { "" } else { "ward,a,state\n" },
            |(site, row, [a, _], is_ill)| match (site, row) {
                (0, 0) => first.to_owned(),
                _ => format!("{},{a},{}", ["north", "south"][row % 2], outcome(is_ill)),
            },
        ));
        study.data.table.header = header;
        for sites in keeps("MARK", &study, EVERY_FEDERATION) {
            assert!(error(&sites[0]).contains("may be data"), "{}", error(&sites[0]));
        }
    }
}

#[test]
fn a_header_above_text_alone_is_confirmed_by_the_other_sites_or_refused() {
    let study = Study::of(files(
        |_| "ward,state\n",
        |(_, _, [a, _], is_ill)| {
            format!("{},{}", if a > 0.0 { "north" } else { "south" }, outcome(is_ill))
        },
    ));
    assert!(study.run(Guards::OfNames).iter().all(|site| site.result.is_ok()));
    assert!(error(&study.run(Guards::All)[0]).contains("may be data"));
}

#[test]
fn rare_categories_and_labels_stay() {
    for (rare, [well, ill]) in [("MARK", ["well", "ill"]), ("4242", ["0", "1"])] {
        let study = Study::of(files(
            |_| "a,ward,state\n",
            |(site, row, [a, _], is_ill)| {
                let ward = if site == 0 && row < 4 { "MARK" } else { ["north", "south"][row % 2] };
                format!(
                    "{a},{ward},{}",
                    if site == 0 && row > 145 {
                        rare
                    } else if is_ill {
                        ill
                    } else {
                        well
                    }
                )
            },
        ));
        let sites = keeps("MARK", &study, &[Guards::All]).remove(0);
        assert!(!sites[0].messages.iter().any(|message| message.sent.text.contains(rare)));
        assert_eq!(sites[1].result.as_ref().unwrap().model.schema().classes.len(), 2);
        all_finish(&sites, "in column ward");
        all_finish(&sites, "of their kind");
    }
}

#[test]
fn two_classes_beside_amounts_stop_all() {
    let study = Study::of(files(
        |_| "a,b,state\n",
        |(site, row, [a, b], is_ill)| {
            format!("{a},{b},{}", if site == 0 { 4242 + row } else { is_ill.into() })
        },
    ));
    let sites = study.run(Guards::All);
    assert!(
        error(&sites[0]).contains("this one differs: ")
            && error(&sites[1]).contains("amounts at 1; mend")
    );
    assert!(!has_leaked("4242", &sites));
}

#[test]
fn a_bin_of_scores_has_five_rows_and_is_sent_once() {
    let mut study = Study::of(files(
        |_| "a,b,state\n",
        |(_, _, [a, b], is_ill)| format!("{a},{b},{}", outcome(is_ill)),
    ));
    study.data.test_fraction = 0.4.try_into().ok();
    let histograms = |site: &Site| {
        let of_scores =
            site.messages.iter().filter(|message| message.sent.kind == "histograms of scores");
        of_scores.map(|message| message.bytes.clone()).collect::<Vec<_>>()
    };
    let [open, guarded, masked] =
        [Guards::Off, Guards::OfNames, Guards::All].map(|guards| study.run(guards).swap_remove(0));
    let fine: Vec<(i64, [u64; 2])> =
        postcard::from_bytes(histograms(&open).last().unwrap()).unwrap();
    assert!(fine.iter().filter(|(_, [well, ill])| well + ill == 1).count() > 50);

    let [once] = &histograms(&guarded)[..] else { panic!("not once") };
    let merged: Vec<f64> = postcard::from_bytes(once).unwrap();
    assert!(
        merged.iter().all(|&rows| rows == 0.0 || rows >= 5.0) && merged.iter().sum::<f64>() == 60.0
    );
    assert!(masked.first("histograms of scores", Masking::Open).is_none());
    let [exact, near] =
        [open, masked].map(|site| site.result.unwrap().outcome.last.scores.test_auc.unwrap());
    assert!((exact - near).abs() < 0.01, "{exact} and {near}");
}
