//! `--device gpu`. With the feature these need an adapter, if only in software.

use crate::support::Sandbox;

#[test]
fn what_no_gpu_serves_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.refuses("run --device gpu --precision f64", &["--precision f64"]);
    sandbox.refuses("run --device gpu --problem meta", &["regularization and cleaning"]);
    sandbox.write("sparse.svm", "1 1:1 90:2\n0 2:1\n".repeat(20));
    let cause = if cfg!(feature = "gpu") { "are sparse: 1.67%" } else { "the cargo feature gpu" };
    sandbox.refuses("run --device gpu --train sparse.svm", &[cause]);
}

#[cfg(feature = "gpu")]
mod with_the_feature {
    use crate::support::{Sandbox, relative_error, tensor};

    #[test]
    fn every_solver_and_problem_ends_where_the_processor_does() {
        let sandbox = Sandbox::new();
        let on_gpu = bilevel::Solver::NAMES.iter().filter(|name| **name != "newton");
        let solvers = on_gpu.map(|name| format!("--solver {name}"));
        let others = [
            "--problem cleaning --corrupt 0.2",
            "--loss squared",
            "--data synthetic",
            "--solver dbo --penalty per-feature --agents 2",
        ];
        for flags in solvers.chain(others.map(String::from)) {
            let line = format!("run {flags} --rounds 20 --batch 33");
            let [cpu, gpu] =
                ["cpu", "gpu"].map(|device| sandbox.model_of(&format!("{line} --device {device}")));
            assert!(
                relative_error(&tensor(&gpu, "y"), &tensor(&cpu, "y").into()) < 1e-4,
                "{flags}"
            );
            assert!(
                gpu != cpu && sandbox.json("model/summary.json")["adapter"].is_string(),
                "{flags}"
            );
        }
    }

    #[test]
    fn a_run_repeats_and_resumes_bit_for_bit_and_converges() {
        let (sandbox, line) = (
            Sandbox::new(),
            "run --device gpu --solver lbfgs --data synthetic --features 6 --train-rows 400 --validation-rows 400",
        );
        let unbroken = sandbox.model_of(line);
        assert_eq!(sandbox.json("model/summary.json")["status"], "converged");
        sandbox.succeeds(&format!("{line} --rounds 25 --threads 1 --out part"));
        sandbox.succeeds("run --resume part --rounds 10000");
        assert!(sandbox.model_in("part") == unbroken);
    }

    #[test]
    fn a_state_on_the_card_resumes_bit_for_bit() {
        let sandbox = Sandbox::new();
        let line = "run --device gpu --solver adasdbo-gt --penalty per-feature --x0 -5 --batch 20";
        let unbroken = sandbox.model_of(&format!("{line} --rounds 14"));
        sandbox.succeeds(&format!("{line} --rounds 6 --out part"));
        sandbox.succeeds("run --resume part --rounds 14");
        assert!(sandbox.model_in("part") == unbroken);
    }

    #[test]
    fn an_adapter_is_chosen_by_its_place() {
        let sandbox = Sandbox::new();
        let status = |place: &str| {
            let mut command = sandbox.command("run --device gpu --solver adasdbo --rounds 1");
            command.env("WGPU_ADAPTER_NAME", place).output().unwrap().status.code()
        };
        assert_eq!([status("0"), status("99999")], [Some(0), Some(2)]);
    }

    #[test]
    fn newton_says_that_it_leaves_the_gpu_idle() {
        let warnings = Sandbox::new().exits(0, "run --device gpu --rounds 1").1;
        assert!(warnings.contains("newton computes on the processor"), "{warnings}");
    }

    #[test]
    fn a_comparison_names_its_adapter() {
        let sandbox = Sandbox::new();
        sandbox.succeeds("compare --device gpu --solver sldbo --rounds 2 --out both");
        assert!(sandbox.json("both/summary.json")["adapter"].is_string());
    }

    #[test]
    fn without_an_adapter_nothing_runs() {
        for (variable, value, cause) in [
            ("WGPU_BACKEND", "noop", "found no adapter"),
            ("WGPU_ADAPTER_NAME", "abacus", "\"abacus\""),
        ] {
            let output =
                Sandbox::new().command("run --device gpu").env(variable, value).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
            assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        }
    }
}
