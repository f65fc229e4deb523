//! The GPU against the processor in double precision. These need an adapter, if only in software.

mod state;

use pulp::Arch;
use rand::RngExt;

use super::{Gpu, MAX_COLUMNS, MAX_FEATURES};
use crate::data::{Kind, Shard};
use crate::kernel::cpu::Cpu;
use crate::kernel::tests::Case;
use crate::kernel::{DeviceError, Encoder, Inputs, Kernel, Weighting};
use crate::problem::{Loss, Query, Sample, Terms, Wanted};
use crate::random::{Purpose, Rng, stream};
use crate::vector::{add_scaled, norm};
use crate::{Batch, Error, Result, Stack};

const EVERYTHING: Wanted =
    Wanted { inner_loss: true, outer_loss: true, diagonal: true, ..Wanted::DIRECTIONS };

/// Three agents with unequal shares of the rows, the last without validation rows. Returns the
/// number of segments.
fn compare(
    case: &Case,
    weighting: Weighting,
    binding_bytes: u64,
    tangents: usize,
    rng: &mut Rng,
) -> Result<usize> {
    let every = |step: usize| case.rows.select((0..case.rows.len()).step_by(step));
    let shards = [
        Shard::new(every(1), every(2)),
        Shard::new(every(3), every(1)),
        Shard::new(every(7), case.rows.select([])),
    ];
    let encoder = &Encoder::new(&case.schema);
    let inputs =
        Inputs { shards: &shards, first_agent: 2, encoder, row_weights: [0.5, 2.0], weighting };
    let (mut cpu, mut gpu) =
        (Cpu::<f64>::new(Arch::new(), &inputs)?, Gpu::new(&inputs, binding_bytes)?);

    let mut vary =
        |row: &[f64]| row.iter().map(|entry| entry * rng.random_range(-1.0..1.5)).collect();
    let x =
        Stack::new("", shards.iter().map(|shard| vary(&vec![3.0; shard.train.len()])).collect());
    let [y, v, many] = [&case.y, &case.v, &case.v.repeat(tangents)]
        .map(|row| Stack::new("", shards.iter().map(|_| vary(row)).collect()));
    let part = Batch::Rows(case.rows.len().div_ceil(4).try_into().unwrap());
    for (wanted, batch, v) in [
        (Wanted::DIRECTIONS, part, &v),
        (EVERYTHING, Batch::Full, &v),
        (EVERYTHING, Batch::Rows(1.try_into().unwrap()), &v),
        (Wanted { outer_loss: true, ..Wanted::NOTHING }, Batch::Full, &v),
        (Wanted { mixed_product: true, ..Wanted::NOTHING }, part, &v),
        (Wanted { hessian_product: true, ..Wanted::NOTHING }, part, &many),
    ] {
        let query = Query {
            x: &x,
            y: &y,
            v,
            wanted,
            sample: Sample { batch, seed: 3, draw: 4 },
            tasks: &[],
        };
        let ask = |kernel: &mut dyn Kernel| {
            let mut terms = Terms::for_agents(&x, &y);
            terms.iter_mut().for_each(|terms| terms.hessian_product.resize(v.row(0).len(), 0.0));
            kernel.evaluate(&query, &mut terms).map(|()| terms)
        };
        let (expected, found) = (ask(&mut cpu)?, ask(&mut gpu)?);
        assert!(ask(&mut gpu)? == found, "a call does not repeat");
        for (expected, found) in expected.into_iter().zip(found) {
            assert_eq!(expected.rows_read, found.rows_read);
            for (term, (expected, mut error)) in
                numbers(expected).into_iter().zip(numbers(found)).enumerate()
            {
                add_scaled(&mut error, -1.0, &expected);
                let (error, size, Case { rows, schema, .. }) =
                    (norm(&error), norm(&expected), case);
                assert!(
                    error <= 1e-4 * size,
                    "term {term}: {error} of {size}; {rows:?}, {}, {batch}",
                    schema.loss
                );
            }
        }
    }
    Ok(gpu.segments.len())
}

fn numbers(terms: Terms) -> [Vec<f64>; 6] {
    let Terms {
        inner_gradient, hessian_product, mixed_product, diagonal, outer_gradient_y, ..
    } = terms;
    [
        vec![terms.inner_loss, terms.outer_loss],
        inner_gradient,
        hessian_product,
        mixed_product,
        diagonal,
        outer_gradient_y,
    ]
}

#[test]
fn it_agrees_with_the_processor_for_every_loss_on_awkward_shapes() {
    let (mut rng, mut losses) = (stream(0, Purpose::Probe, 0, 0), Vec::new());
    // Rows, features and outputs: around the sizes of quads, tiles, blocks, chunks and parts.
    let shapes = [
        (1, 1, 1),
        (5, 3, 2),
        (63, 28, 7),
        (65, 33, 1),
        (257, 5, 13),
        (300, 253, 14),
        (513, 61, 1),
        (70_001, 2, 3),
    ];
    for (rows, features, outputs) in shapes {
        for (kind, weighting) in
            [(Kind::Table, Weighting::ByX), (Kind::Image([1, features]), Weighting::Equal)]
        {
            let case = Case::new(kind, rows, features, outputs, &mut rng);
            compare(&case, weighting, u64::MAX, 3, &mut rng).unwrap();
            losses.push(case.schema.loss);
        }
    }
    assert!(
        [Loss::Logistic, Loss::Softmax, Loss::Squared].iter().all(|loss| losses.contains(loss))
    );
}

#[test]
fn rows_and_tangents_that_outgrow_a_buffer_are_split() {
    let mut rng = stream(1, Purpose::Probe, 0, 0);
    for kind in [Kind::Table, Kind::Image([1, 150])] {
        let case = Case::new(kind, 700, 150, 3, &mut rng);
        assert!(compare(&case, Weighting::ByX, 40_000, 5, &mut rng).unwrap() > 5);
        compare(&case, Weighting::ByX, 400_000, 100, &mut rng).unwrap();
    }
}

#[test]
fn it_is_right_up_to_its_limits_and_refuses_beyond() {
    let mut rng = stream(2, Purpose::Probe, 0, 0);
    let mut check = |kind, features: u64, outputs, tangents| {
        let case = Case::new(kind, 3, features as usize, outputs, &mut rng);
        compare(&case, Weighting::Equal, u64::MAX, tangents, &mut rng)
    };
    check(Kind::Table, MAX_FEATURES, 3, 1).unwrap();
    check(Kind::Table, 2, 3, MAX_COLUMNS + 1).unwrap();
    check(Kind::Table, 2, 1_000, 1).unwrap();
    assert!(
        check(Kind::Table, MAX_FEATURES + 1, 3, 1)
            .unwrap_err()
            .to_string()
            .contains("65537 features")
    );
    assert!(matches!(
        check(Kind::Sparse, 70, 3, 1),
        Err(Error::Device(DeviceError::Sparse { .. }))
    ));
}
