//! The `bilevel` command with one more solver: AdaSDBO, written anew. Try
//! `cargo run --release -p own-solver -- compare --solver mine,auto --step 0.1,1 --rounds 300`.

use std::process::ExitCode;

use bilevel::solver::{Access, Iteration, State};
use bilevel::{Result, Solver, Stack};

struct AdaSdbo;

impl Iteration for AdaSdbo {
    fn step(
        &self,
        State { x, y, v, more, .. }: &mut State,
        access: &mut Access<'_, '_>,
    ) -> Result<()> {
        let (gamma, m0) = (access.setting("gamma")?, access.setting("m0")?);
        // Each agent's accumulated norms of gx, gy and gv.
        let first = || Stack::new("m", vec![vec![m0; 3]; x.rows().len()]);
        let m = more.entry("m".to_owned()).or_insert_with(first);
        let g = access.directions([x, y, v])?;
        for (agent, norms) in m.each_mut().enumerate() {
            for (norm, g) in norms.iter_mut().zip(&g) {
                *norm = (*norm * *norm + g.row(agent).iter().map(|g| g * g).sum::<f64>()).sqrt();
            }
        }
        let u = |agent| m.row(agent)[1].max(m.row(agent)[2]);
        x.descend(&g[0], |agent| gamma / (m.row(agent)[0] * u(agent)));
        y.descend(&g[1], |agent| gamma / m.row(agent)[1]);
        v.descend(&g[2], |agent| gamma / u(agent));
        access.mix(&mut [x, y, v, m])
    }
}

fn main() -> Result<ExitCode> {
    let mine = Solver::own("mine", [("gamma", 1.0), ("m0", 10.0)], AdaSdbo)?;
    Ok(bilevel_cli::main_with(vec![mine]))
}
