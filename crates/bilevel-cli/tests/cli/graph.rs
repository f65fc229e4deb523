//! `bilevel graph`, and graphs from files.

use crate::support::{Sandbox, number};

#[test]
fn a_ring_has_its_textbook_gap() {
    let sandbox = Sandbox::new();
    let facts = sandbox.summary("graph --topology ring --agents 8");
    let gap = 2.0 / 3.0 * (1.0 - std::f64::consts::FRAC_1_SQRT_2);
    assert!((number(&facts, "spectral_gap") - gap).abs() < 1e-12);
    assert_eq!(facts["diameter"], 4);
    let text = sandbox.succeeds("graph --topology star");
    assert!(text.contains("4 1 1 1 1") && text.contains("0.200000"), "{text}");
}

#[test]
fn every_form_of_file_gives_the_same_graph() {
    let sandbox = Sandbox::new();
    let expected = sandbox.summary("graph --topology path --agents 3");
    let forms = [
        "0 1\n1 2\n",
        "\u{feff}source,target\r\n1,0\r\n2,1\r\n0,1\r\n",
        "0 1 {}\n1 2 {}\n",
        "# weights\n0 1 1/3\n1 2 1/3\n",
        "2/3 1/3 0\n1/3 1/3 1/3\n0 1/3 2/3\n",
    ];
    for form in forms {
        assert_eq!(sandbox.write("g.txt", form).summary("graph --topology g.txt"), expected);
    }
}

#[test]
fn files_that_cannot_mix_are_refused() {
    let sandbox = Sandbox::new();
    let refusals: [(&str, &[&str]); 7] = [
        ("0 1\n2 3\n3 4\n", &["disconnected", "{0, 1}, {2, 3, 4}"]),
        ("0.5 0.4\n0.4 0.5\n", &["not doubly stochastic", "agent 0", "0.9"]),
        ("0.5 0.5\n0.2 0.8\n", &["doubly stochastic", "0.5", "0.2"]),
        ("0 1 0.7\n1 2 0.7\n", &["agent 1", "1.4"]),
        ("0 1 -0.5\n", &["-0.5"]),
        ("0 1 1\n", &["never mixes"]),
        ("0 1\n1 two\n", &["line 2", "\"two\""]),
    ];
    for (text, parts) in refusals {
        sandbox.write("g.txt", text).refuses("run --topology g.txt", parts);
    }
    sandbox.write("g.txt", "0 1\n").refuses("run --topology g.txt --agents 3", &["2 agents", "3"]);
}
