//! The memory that a run will take, beside its problem's.

use crate::limits::check_memory;
use crate::solver::{Method, Shape, Size, Triple};
use crate::{RunSettings, SettingError};

/// What a built-in problem allocates at its first call: weights and sums for each of its two losses.
const STACKS_OF_A_KERNEL: usize = 3;

pub(super) fn check(
    Triple { x, y, .. }: &Triple,
    shape: Shape,
    solver: &str,
    method: &dyn Method,
    settings: &RunSettings,
) -> Result<(), SettingError> {
    let size = Size::of(x, y, shape);
    let held = if method.keeps_one_y(shape) && y.is_common() {
        Size { y: y.width(), ..size }
    } else {
        size
    };
    let numbers = numbers(held, method, settings) + STACKS_OF_A_KERNEL * held.y;
    check_memory(size_of::<f64>() * (numbers - held.x - 2 * held.y), || {
        let agents = y.agents();
        let (x, y) = (size.x / agents, size.y / agents);
        format!("{solver} on {agents} agents, each with {x} numbers in x and {y} in y")
    })
}

fn numbers(size: Size, method: &dyn Method, settings: &RunSettings) -> usize {
    let Size { x, y, .. } = size;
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
    use crate::{Graph, Network, Problem, Run, Solver, Topology};

    const AGENTS: usize = 16;

    /// l = f = the sum of y_j^2 / 2 (1 + j), with an x that does nothing.
    struct Bowl(Point, bool);

    impl Problem for Bowl {
        fn start(&self) -> Vec<Point> {
            vec![self.0.clone(); AGENTS]
        }

        fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
            for (index, terms) in terms.iter_mut().enumerate() {
                let (y, v) = (query.y.row(index), query.v.row(index));
                for (at, curvature) in (0..y.len()).map(|at| (at, 1.0 / (1 + at) as f64)) {
                    terms.inner_gradient[at] = curvature * y[at];
                    terms.outer_gradient_y[at] = curvature * y[at];
                    terms.hessian_product[at] = curvature * v[at];
                }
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
        let network = || Network::local(Graph::from_topology(&Topology::Star, AGENTS, 0).unwrap());
        let mut misses = Vec::new();
        for (name, (x, y, is_private), tolerance) in
            itertools::iproduct!(Solver::NAMES, shapes, [0.0, 1e-300])
        {
            let y = if *name == "newton" { y.min(300) } else { y };
            let solver: Solver = name.parse().unwrap();
            let solver = solver.clone().with("form", "cg").unwrap_or(solver);
            let settings =
                RunSettings { tolerance: tolerance.try_into().ok(), ..Default::default() };
            let mut problem = Bowl(Point { x: vec![0.0; x], y: vec![1.0; y] }, is_private);
            let folder = tempfile::tempdir().unwrap();
            let run = || {
                let run = Run::new(&mut problem, network(), &solver, &settings);
                let mut run = run.unwrap();
                run.save_checkpoints(CheckpointSettings::new(folder.path())).unwrap();
                run.advance_to(80).unwrap();
            };
            let measured = pool.install(|| allocation_counter::measure(run).bytes_max);
            let at = crate::problem::starting_stacks(&problem, 0)
                .map(|(x, y)| Triple::new(x, y))
                .unwrap();
            let shape = Shape::of(&at, &problem, problem.hints(), None, &network());
            let said = numbers(Size::of(&at.x, &at.y, shape), solver.method(), &settings);
            let [measured, said] = [measured as f64 / 8.0, said as f64]
                .map(|numbers| numbers / (AGENTS * 4_000) as f64);
            if !(0.9..1.1).contains(&(measured / said)) {
                misses.push(format!(
                    "{name}, {x} {y} {is_private} {tolerance:e}: {measured:.1} {said}"
                ));
            }
        }
        assert!(misses.is_empty(), "stacks taken and said: {misses:#?}");
    }
}
