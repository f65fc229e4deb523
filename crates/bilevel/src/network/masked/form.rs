//! The words of a masked sum: flags, a ladder for each maximum, and then the numbers.
//!
//! A flag is raised by adding a random word, so that its total tells whether anyone has raised it, but
//! not how many have. A ladder is a row of flags, each raised by the values above its rung. So it
//! bounds their maximum, and tells nothing of the lesser ones.

use rayon::prelude::*;

use super::fixed::{self, power_of_two};
use super::streams::Streams;

/// The first word is zero at every agent, so that its total shows whether the masks have cancelled.
const NOT_FINITE: usize = 1;
const TOO_LARGE: usize = 2;
const HALT: usize = 3;
const FLAGS: usize = 4;
/// Four rungs to a doubling, from 2^-128 up. A bound is then at most a quarter above its maximum.
const RUNGS: usize = 1024;
const RUNG_SHIFT: u32 = f64::MANTISSA_DIGITS - 3;
const LOWEST_BOUND: u64 = power_of_two(-128).to_bits();
/// So many words are encoded and masked together, while they are in the cache.
const PIECE: usize = 2048;

/// The bits of a number.
#[derive(Clone, Copy)]
pub(in crate::network) enum Width {
    /// 256: from 3e-39 to 1e38.
    Usual,
    /// 512: from 1e-77 to 1e76, for squares of data that nothing has scaled.
    Wide,
}

/// What a total is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Sound,
    NotFinite,
    TooLarge,
    Stale,
}

pub(super) struct Total {
    pub(super) verdict: Verdict,
    pub(super) is_halted: bool,
    /// They are zero unless it is sound.
    pub(super) numbers: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) width: Width,
    /// The numbers in a row, and how many at its start have a maximum in place of a sum.
    pub(super) length: usize,
    pub(super) maxima: usize,
    pub(super) agents: usize,
}

impl Form {
    fn words_each(self) -> usize {
        match self.width {
            Width::Usual => 4,
            Width::Wide => 8,
        }
    }

    fn head(self) -> usize {
        FLAGS + RUNGS * self.maxima
    }

    pub(super) fn words(self) -> usize {
        self.head() + self.words_each() * (self.length - self.maxima)
    }

    pub(super) fn total_bytes(self) -> usize {
        8 * (1 + self.length)
    }

    pub(super) fn limit(self) -> f64 {
        fixed::limit(self.words_each(), self.agents)
    }

    /// The first number that cannot be a term.
    pub(super) fn misfit(self, rows: &[Vec<f64>]) -> Option<f64> {
        let limit = self.limit();
        rows.iter().find_map(|row| row.iter().copied().find(|x| x.is_nan() || x.abs() >= limit))
    }

    /// The sum of these rows under masks. If a number cannot be a term, all are left out with their
    /// masks. The total is then noise, where it would else be the sum over the other agents.
    pub(super) fn seal(self, rows: &[Vec<f64>], halts: bool, streams: Streams<'_>) -> Vec<u64> {
        let (mut words, mut noise) = (vec![0; self.words()], streams.noise());
        let (head, body) = words.split_at_mut(self.head());
        head[HALT] = if halts { noise() } else { 0 };
        match (self.misfit(rows), self.width) {
            (Some(misfit), _) => {
                head[if misfit.is_finite() { TOO_LARGE } else { NOT_FINITE }] = noise();
            }
            (None, Width::Usual) => self.seal_numbers::<4>(rows, body, streams),
            (None, Width::Wide) => self.seal_numbers::<8>(rows, body, streams),
        }
        for (at, ladder) in head[FLAGS..].chunks_mut(RUNGS).enumerate() {
            let largest = rows.iter().fold(0.0, |most, row| row[at].max(most));
            let climbed = (0..RUNGS).take_while(|&rungs| bound(rungs) < largest).count();
            ladder[..climbed].fill_with(&mut noise);
        }
        streams.mask::<1>(head, 0);
        words
    }

    fn seal_numbers<const L: usize>(
        self,
        rows: &[Vec<f64>],
        body: &mut [u64],
        streams: Streams<'_>,
    ) {
        body.par_chunks_mut(PIECE).enumerate().for_each(|(piece, words)| {
            for row in rows {
                let values = &row[self.maxima + piece * PIECE / L..];
                for (sum, &value) in words.as_chunks_mut::<L>().0.iter_mut().zip(values) {
                    fixed::add(sum, fixed::encode(value), false);
                }
            }
            streams.mask::<L>(words, self.head() + piece * PIECE);
        });
    }

    /// Adds the words of another agent, as they came.
    pub(super) fn add(self, words: &mut [u64], message: &[u8]) {
        let ((head, body), more) =
            (words.split_at_mut(self.head()), message.split_at(8 * self.head()));
        fixed::add_bytes::<1>(head, more.0, false);
        match self.width {
            Width::Usual => fixed::add_bytes::<4>(body, more.1, false),
            Width::Wide => fixed::add_bytes::<8>(body, more.1, false),
        }
    }

    /// Reads the sum of all agents' words.
    pub(super) fn open(self, words: &[u64]) -> Total {
        let (head, body) = words.split_at(self.head());
        let faults =
            [(0, Verdict::Stale), (NOT_FINITE, Verdict::NotFinite), (TOO_LARGE, Verdict::TooLarge)];
        let is_halted = head[HALT] != 0;
        if let Some((_, verdict)) = faults.into_iter().find(|&(flag, _)| head[flag] != 0) {
            return Total { verdict, is_halted, numbers: vec![0.0; self.length] };
        }
        let climbed =
            |ladder: &[u64]| ladder.iter().rposition(|&flag| flag != 0).map_or(0, |top| top + 1);
        let mut numbers = Vec::with_capacity(self.length);
        numbers.extend(head[FLAGS..].chunks(RUNGS).map(|ladder| bound(climbed(ladder))));
        match self.width {
            Width::Usual => {
                numbers.extend(body.as_chunks().0.iter().copied().map(fixed::decode::<4>))
            }
            Width::Wide => {
                numbers.extend(body.as_chunks().0.iter().copied().map(fixed::decode::<8>))
            }
        }
        Total { verdict: Verdict::Sound, is_halted, numbers }
    }
}

/// The greatest value that climbs just so many rungs.
fn bound(rungs: usize) -> f64 {
    let above_lowest = (rungs as u64).checked_sub(1);
    above_lowest.map_or(0.0, |steps| f64::from_bits(LOWEST_BOUND + (steps << RUNG_SHIFT)))
}

impl Total {
    const VERDICTS: [Verdict; 4] =
        [Verdict::Sound, Verdict::NotFinite, Verdict::TooLarge, Verdict::Stale];

    pub(super) fn opening(&self) -> u64 {
        (self.verdict as u64) << 1 | u64::from(self.is_halted)
    }

    /// From its [`opening`](Self::opening) and its numbers. `None` if these are no total's.
    pub(super) fn read(message: &[u8]) -> Option<Self> {
        let (&opening, numbers) = message.as_chunks().0.split_first()?;
        let opening = u64::from_le_bytes(opening);
        let verdict = *Self::VERDICTS.get(usize::try_from(opening >> 1).ok()?)?;
        let numbers: Vec<f64> = numbers.iter().copied().map(f64::from_le_bytes).collect();
        crate::stack::is_finite(&numbers).then_some(Self {
            verdict,
            is_halted: opening & 1 == 1,
            numbers,
        })
    }
}
