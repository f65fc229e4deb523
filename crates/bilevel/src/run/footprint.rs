//! The memory that a run will take, beside its problem's.

use crate::limits::check_memory;
use crate::solver::Size;
use crate::{RunSettings, SettingError, Solver, Stack};

/// What a built-in problem allocates at its first call: weights and sums for each of its two losses.
const STACKS_OF_A_KERNEL: usize = 3;

pub(super) fn check(
    [x, y]: [&Stack; 2],
    solver: &Solver,
    settings: &RunSettings,
) -> Result<(), SettingError> {
    let size = Size::of(x, y);
    let numbers = numbers(size, solver, settings) + STACKS_OF_A_KERNEL * size.y;
    check_memory(size_of::<f64>() * (numbers - size.x - size.y), || {
        let (solver, agents) = (solver.name(), y.rows().len());
        let (x, y) = (size.x / agents, size.y / agents);
        format!("{solver} on {agents} agents, each with {x} numbers in x and {y} in y")
    })
}

fn numbers(size: Size, solver: &Solver, settings: &RunSettings) -> usize {
    let (Size { x, y, .. }, method) = (size, solver.method());
    // The oracle's terms, the last finite point, and the scorer's start, mean and sums.
    let of_run = 6 * x + 8 * y;
    let is_tested = settings.tolerance.is_some_and(|tolerance| tolerance.get() > 0.0);
    let stopping = if is_tested && !method.stops_by_itself() { 2 * x + 4 * y } else { 0 };
    of_run + stopping + method.numbers(size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::CheckpointSettings;
    use crate::problem::{Point, ProblemError, Query, Terms};
    use crate::{Graph, Network, Problem, Run, Topology};

    const AGENTS: usize = 16;

    /// l = f = |y|^2 / 2, with an x that does nothing.
    struct Bowl(Point, bool);

    impl Problem for Bowl {
        fn start(&self) -> Vec<Point> {
            vec![self.0.clone(); AGENTS]
        }

        fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
            for (index, terms) in terms.iter_mut().enumerate() {
                terms.inner_gradient.copy_from_slice(query.y.row(index));
                terms.outer_gradient_y.copy_from_slice(query.y.row(index));
                terms.hessian_product.copy_from_slice(query.v.row(index));
            }
            Ok(())
        }

        fn x_is_private(&self) -> bool {
            self.1
        }
    }

    #[test]
    fn every_solver_takes_the_memory_that_it_says() {
        // The counter sees only its own thread.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let shapes = [(1, 4_000, false), (4_000, 1, false), (4_000, 1, true)];
        let mut misses = Vec::new();
        for (name, (x, y, is_private), tolerance) in
            itertools::iproduct!(Solver::NAMES, shapes, [0.0, 1e-300])
        {
            let solver: Solver = name.parse().unwrap();
            let solver = solver.clone().with("form", "cg").unwrap_or(solver);
            let settings =
                RunSettings { tolerance: tolerance.try_into().ok(), ..Default::default() };
            let mut problem = Bowl(Point { x: vec![0.0; x], y: vec![1.0; y] }, is_private);
            let folder = tempfile::tempdir().unwrap();
            let run = || {
                let graph = Graph::from_topology(&Topology::Star, AGENTS, 0).unwrap();
                let run = Run::new(&mut problem, Network::local(graph), &solver, &settings);
                let mut run = run.unwrap();
                run.save_checkpoints(CheckpointSettings::new(folder.path())).unwrap();
                run.advance_to(12).unwrap();
            };
            let measured = pool.install(|| allocation_counter::measure(run).bytes_max);
            let distinct_x = if is_private { AGENTS * x } else { x };
            let said =
                numbers(Size { x: AGENTS * x, y: AGENTS * y, distinct_x }, &solver, &settings);
            let [measured, said] = [measured as f64 / 8.0, said as f64]
                .map(|numbers| numbers / (AGENTS * 4_000) as f64);
            if !(0.9..1.1).contains(&(measured / said)) {
                misses.push(format!(
                    "{name}, {x} {y} {is_private} {tolerance}: {measured:.1} {said}"
                ));
            }
        }
        assert!(misses.is_empty(), "stacks taken and said: {misses:#?}");
    }
}
