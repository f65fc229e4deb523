//! Settings that must be refused in one line, with the cause and the value.

use crate::support::Sandbox;

#[test]
fn bad_flags_are_named() {
    let sandbox = Sandbox::new();
    let refusals: [(&str, &[&str]); 35] = [
        ("--data nowhere.svm", &["nowhere.svm"]),
        ("--train nowhere.svm", &["nowhere.svm", "cannot read"]),
        ("--config nowhere.toml", &["nowhere.toml"]),
        ("--agents 2000", &["2000 agents", "1438 rows"]),
        ("--agents 0", &["not 0"]),
        ("--agents 99999999999", &["99999999999", "10000"]),
        ("--solver adam", &["\"adam\"", "adasdbo"]),
        ("--solver adasdbo --set gama=1", &["\"gama\"", "gamma, gamma_x"]),
        ("--solver adasdbo --set gamma=0", &["gamma = 0", "positive"]),
        ("--solver adasdbo --set gamma_y=-2", &["gamma_y = -2", "positive"]),
        ("--solver adasdbo --set gamma=nan", &["gamma = nan"]),
        ("--solver dbo --set inner_steps=0", &["inner_steps = 0", "1 to 10000"]),
        ("--solver dbo --set form=lu", &["\"lu\"", "matrix, cg"]),
        ("--solver sparkle --schedule matching", &["sparkle", "fixed graph"]),
        ("--solver sldbo --drop 1", &["below 1"]),
        ("--schedule random:0", &["above 0"]),
        ("--solver sparkle --drop 0.1", &["sparkle", "fixed graph", "sldbo"]),
        ("--solver sldbo --trace", &["--trace", "--score-every 1"]),
        (
            "--solver newton --data synthetic --features 2048 --train-rows 9 --validation-rows 9",
            &["newton", "2048"],
        ),
        ("--set gamma=1", &["auto", "\"gamma\""]),
        ("--ridge 1", &["--ridge", "regularization"]),
        ("--problem cleaning --penalty shared", &["--penalty", "--ridge"]),
        ("--problem cleaning --solver dbo --set form=matrix", &["private", "cg"]),
        ("--corrupt 0.5 --loss squared", &["--corrupt", "squared"]),
        ("--set gamma", &["KEY=VALUE"]),
        ("--round 5", &["--round", "--rounds"]),
        ("--rounds -1", &["-1"]),
        ("--batch 0", &["0", "full"]),
        ("--topology rign", &["\"rign\"", "torus"]),
        ("--topology ring:1.5", &["1.5"]),
        ("--partition dirichlet:0", &["positive"]),
        ("--loss logistic", &["2 classes", "10"]),
        ("--train-rows 5000", &["5000 training rows"]),
        ("--data synthetic --features 999999999", &["limit"]),
        ("--problem quadratic", &["--data FILE"]),
    ];
    for (flags, parts) in refusals {
        sandbox.refuses(&format!("run {flags}"), parts);
    }
}

#[test]
fn bad_config_files_are_named() {
    let sandbox = Sandbox::new();
    let refusals: [(&str, &[&str]); 5] = [
        ("round = 5", &["run.toml", "`round`"]),
        ("seed = 1\nsolver = adasdbo", &["line 2", "solver = adasdbo"]),
        ("solver = 'adasdbo'\n[set]\nm0 = -1", &["m0 = -1"]),
        ("format_version = 99", &["version 99"]),
        ("train-rows = 5\ntrain_rows = 6", &["twice"]),
    ];
    for (text, parts) in refusals {
        sandbox.write("run.toml", text).refuses("run --config run.toml", parts);
    }
}

#[test]
fn bad_quadratics_are_named() {
    let sandbox = Sandbox::new();
    let file = |a: &str| {
        format!(
            r#"{{"agents": [{{"A": {a}, "B": [[1], [1]], "b": [0, 0], "c": [0, 0], "d": [0],
            "s": 1, "rho": 1}}]}}"#
        )
    };
    let refusals: [(String, &[&str]); 4] = [
        (file("[[1, 0], [0, -3]]"), &["not strongly convex", "-3"]),
        (file("[[1, 0.5], [0, 1]]"), &["A of agent 0", "symmetric"]),
        (file("[[1, 0]]"), &["A of agent 0", "length 1"]),
        (file("[[1, 0], [0, 1]]")[..30].to_owned(), &["q.json", "truncated"]),
    ];
    for (text, parts) in refusals {
        sandbox.write("q.json", text).refuses("run --problem quadratic --data q.json", parts);
    }
}
