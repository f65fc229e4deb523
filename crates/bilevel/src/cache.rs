//! Memory for rows that are read in a scattered order, which the processor cannot guess.

use aligned_vec::{AVec, RuntimeAlign};
pub(crate) use bilevel_host::processor::{CACHE_LINE, prefetch};

const HUGE_PAGE: usize = 2 << 20;

pub(crate) type Aligned<T> = AVec<T, RuntimeAlign>;

/// Room for so many values, which if they are many can lie on huge pages alone.
pub(crate) fn aligned<T>(count: usize) -> Aligned<T> {
    let unit = if count * size_of::<T>() > HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
    AVec::with_capacity(unit, count.next_multiple_of(unit / size_of::<T>()))
}

/// The first lines of a long slice are enough, since the processor then follows it.
#[inline(always)]
pub(crate) fn prefetch_all<E>(values: &[E]) {
    const MOST_LINES: usize = 8;
    let lines = values.iter().step_by(CACHE_LINE / size_of::<E>()).take(MOST_LINES);
    lines.chain(values.last()).for_each(|value| prefetch(value));
}

#[test]
fn few_values_start_on_a_line_and_many_on_a_huge_page() {
    for (count, unit) in [(0, CACHE_LINE), (5, CACHE_LINE), (600_000, HUGE_PAGE)] {
        let values = aligned::<f32>(count);
        assert!(values.capacity() >= count && values.as_ptr().addr().is_multiple_of(unit));
    }
}
