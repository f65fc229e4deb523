//! Counts and times to events, under both problems for tables.

use crate::support::{Sandbox, number};

const PROBLEMS: [&str; 2] = ["regularization", "additive"];

/// 120 rows at three sites. `line` gets the row and its group, and gives its span and its label.
fn table(line: impl Fn(usize, usize) -> String) -> String {
    let row = |at: usize| format!("{},s{},{}\n", at % 2, at % 3, line(at, at % 2));
    format!("group,site,span,outcome\n{}", (0..120).map(row).collect::<String>())
}

#[test]
fn a_prediction_is_the_mean_count_over_the_rows_own_exposure() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rows.csv",
        table(|at, group| format!("{}e5,{}", 1 + at % 5, (1 + at % 5) * (10 + 20 * group))),
    );
    sandbox.write("new.csv", "span,group\n1e5,0\n2e6,1\n").write("bare.csv", "group\n1\n");
    for problem in PROBLEMS {
        let line = format!(
            "run --problem {problem} --train rows.csv --test rows.csv --site site --exposure span --out {problem}"
        );
        let summary = sandbox.summary(&line);
        assert!(
            summary["loss"] == "poisson" && number(&summary, "test_deviance") < 1e-3,
            "{summary}"
        );
        let output = sandbox.succeeds(&format!("predict {problem} new.csv"));
        for (found, right) in output.lines().skip(1).zip([10.0, 600.0]) {
            assert!((found.parse::<f64>().unwrap() / right - 1.0).abs() < 1e-3, "{output}");
        }
        assert!(sandbox.exits(0, &format!("predict {problem} rows.csv")).1.contains("deviance"));
        sandbox.refuses(&format!("predict {problem} bare.csv"), &["no column \"span\""]);
    }
}

#[test]
fn events_may_be_words_one_table_is_one_stratum_and_a_site_may_have_none() {
    let sandbox = Sandbox::new();
    let with = |words: [&'static str; 2]| {
        table(move |at, group| format!("{},{}", at % 7 + 4 * group, words[usize::from(at % 3 > 0)]))
    };
    sandbox.write("rows.csv", with(["0", "1"])).write("new.csv", "group\n0\n1\n");
    for problem in PROBLEMS {
        let run = format!("run --problem {problem} --time span --out run --overwrite");
        let summary =
            sandbox.summary(&format!("{run} --train rows.csv --test rows.csv --ignore site"));
        assert!(summary["status"] == "converged" && summary["agents"] == 1, "{summary}");
        let concordance = format!("concordance {:.4}", number(&summary, "test_concordance"));
        assert!(sandbox.exits(0, "predict run rows.csv").1.contains(&concordance));
        let expected = sandbox.succeeds("predict run new.csv");
        let hazards =
            Vec::from_iter(expected.lines().skip(1).map(|line| line.parse::<f64>().unwrap()));
        assert!(hazards[0] > hazards[1] + 0.3, "{expected}");
        for (words, flags) in [
            (["FALSE", "TRUE"], ""),
            (["No", "Yes"], ""),
            (["alive", "dead"], "--merge 0=alive --merge 1=dead"),
        ] {
            sandbox.write("words.csv", with(words));
            sandbox.succeeds(&format!("{run} --train words.csv --ignore site {flags}"));
            assert_eq!(sandbox.succeeds("predict run new.csv"), expected);
        }
        let summary = sandbox.summary(&format!("{run} --train rows.csv --site site"));
        assert_eq!(summary["status"], "converged");
        assert!(summary["warnings"].to_string().contains("no training row of s0 has an event"));
        let (_, notes) = sandbox.exits(0, &format!("{run} --train rows.csv --merge 1=0"));
        assert!(notes.contains("none is censored"), "{notes}");
    }
}

#[test]
fn what_is_no_count_time_or_event_is_refused_by_its_line() {
    let sandbox = Sandbox::new();
    for (flags, usual, odd, parts) in [
        ("--loss poisson", "2,1", "2,-3", &["line 7", "-3", "cannot be negative"][..]),
        ("--loss poisson", "2,0", "2,0", &["a count above 0"]),
        ("--exposure span", "2,1", "0,1", &["line 7", "no exposure"]),
        ("--exposure span --loss squared", "2,1", "2,0", &["--loss poisson"]),
        ("--time span", "2,1", "-2,1", &["line 7", "-2", "no time"]),
        ("--time span", "2,1", "NA,1", &["line 7", "no time"]),
        ("--time span", "2,1", "2,2", &["line 7", "--merge 1=LABEL"]),
        ("--time span", "2,alive", "2,dead", &["alive", "--merge 1=LABEL"]),
        ("--time span", "2,0", "3,0", &["an event"]),
        ("--time span", "2,no", "3,no", &["no training row has an event"]),
        ("--time span --ignore span", "2,1", "3,0", &["--ignore"]),
        ("--time days", "2,1", "3,0", &["no column \"days\""]),
        ("--loss cox", "2,1", "3,0", &["without --time"]),
    ] {
        sandbox.write("rows.csv", table(|at, _| if at == 5 { odd } else { usual }.to_owned()));
        PROBLEMS.iter().for_each(|problem| {
            sandbox.refuses(&format!("run --problem {problem} --train rows.csv {flags}"), parts)
        });
    }
    sandbox.refuses("run --problem cleaning --train rows.csv --time span", &["with cleaning"]);
}
