//! `report.html` and its figures.

use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, number};

#[test]
fn a_run_has_a_report_that_needs_no_other_file() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary("run --solver sldbo --rounds 30 --penalty per-feature --out out");
    let report = sandbox.read("out/report.html");
    assert!(report.contains(&format!("{:.2}%", 100.0 * number(&summary, "test_accuracy"))));
    assert!(report.contains("step_y = 0.02") && !report.contains("src="));
    for name in ["test-accuracy-by-bytes-sent", "consensus-error-by-rounds", "graph", "penalties"] {
        assert!(report.contains(&sandbox.read(&format!("out/figures/{name}.svg"))), "{name}");
    }

    sandbox.write("out/figures/mine.svg", "<svg/>");
    sandbox.succeeds("run --rounds 0 --penalty shared --out out --overwrite");
    assert!(sandbox.path("out/figures/mine.svg").exists());
    assert!(!sandbox.path("out/figures/penalties.svg").exists());
}

/// Lays the report out in a wide and a narrow frame, and writes down what it measures there.
const INSPECTOR: &str = r#"<iframe src="out/report.html" width="1400"></iframe>
<iframe src="out/report.html" width="360"></iframe><pre id="found"></pre>
<script>onload = () => found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument.documentElement;
  const boxes = [...page.querySelectorAll("figure > svg")].map(svg => svg.getBoundingClientRect());
  const isCutOff = text => {
    const [own, all] = [text, text.ownerSVGElement].map(part => part.getBoundingClientRect());
    return own.width > 0 && (own.left < all.left - 1 || own.right > all.right + 1 || own.bottom > all.bottom + 1);
  };
  return {
    overflow: page.scrollWidth - page.clientWidth,
    figures: boxes.length,
    columns: new Set(boxes.map(box => box.left)).size,
    narrowest: Math.min(...boxes.map(box => box.width)),
    cut_off: [...page.querySelectorAll("svg text")].filter(isCutOff).map(text => text.textContent),
    rows: page.querySelectorAll("tbody tr").length,
  };
}))</script>"#;

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_browser_lays_the_report_out_in_wide_and_narrow_windows() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("compare --solver adasdbo,sldbo --step 0.01,0.1 --seed 0,1 --rounds 40 --penalty per-feature --out out");
    sandbox.write("inspector.html", INSPECTOR);
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--allow-file-access-from-files", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(sandbox.path("inspector.html"))
        .output()
        .unwrap();
    let page = String::from_utf8(output.stdout).unwrap();
    let found = page.split_once(r#"<pre id="found">"#).unwrap().1.split_once("</pre>").unwrap().0;
    let windows: [Value; 2] = serde_json::from_str(found).unwrap();
    for (window, columns) in windows.iter().zip([3, 1]) {
        assert!(window["overflow"] == 0 && window["columns"] == columns, "{window}");
        assert!(window["figures"] == 11 && window["rows"] == 4, "{window}");
        assert!(
            number(window, "narrowest") > 300.0 && window["cut_off"] == serde_json::json!([]),
            "{window}"
        );
    }
}
