//! The words of a masked sum: flags, a ladder for each maximum, and then the numbers.
//!
//! A flag is raised by adding a random word, so that its total tells whether anyone has raised it, but
//! not how many have. A ladder is a row of flags, each raised by the values above its rung. So it
//! bounds their maximum, and tells nothing of the lesser ones.

use std::ops::Range;

use rayon::prelude::*;

use super::fixed::{self, add_bytes, power_of_two};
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

/// The words of a number.
#[derive(Clone, Copy)]
pub(in crate::network) enum Width {
    /// 128 bits: from 1e-29 to 2e9, for the many entries of a Hessian of scaled features.
    Narrow = 2,
    /// 256 bits: from 3e-39 to 1e38.
    Usual = 4,
    /// 512 bits: from 1e-77 to 1e76, for squares of data that nothing has scaled.
    Wide = 8,
}

/// Calls a function for numbers of that many words.
macro_rules! in_words {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            Width::Narrow => $function::<2> $arguments,
            Width::Usual => $function::<4> $arguments,
            Width::Wide => $function::<8> $arguments,
        }
    };
}

/// Numbers of one width: where they lie in a row, and among the words.
struct Section {
    width: Width,
    numbers: Range<usize>,
    words: Range<usize>,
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
    /// So many at its end are narrow.
    pub(super) narrow: usize,
    pub(super) agents: usize,
}

impl Form {
    fn head(self) -> usize {
        FLAGS + RUNGS * self.maxima
    }

    fn sections(self) -> [Section; 2] {
        let (mut first_word, last) = (self.head(), self.length - self.narrow);
        [(self.width, self.maxima..last), (Width::Narrow, last..self.length)].map(
            |(width, numbers)| {
                let words = first_word..first_word + width as usize * numbers.len();
                first_word = words.end;
                Section { width, numbers, words }
            },
        )
    }

    pub(super) fn words(self) -> usize {
        self.sections()[1].words.end
    }

    pub(super) fn total_bytes(self) -> usize {
        8 * (1 + self.length)
    }

    pub(super) fn limit(self) -> f64 {
        fixed::limit(self.width as usize, self.agents)
    }

    /// The first number that cannot be a term.
    pub(super) fn misfit(self, rows: &[Vec<f64>]) -> Option<f64> {
        let limits = [self.limit(), fixed::limit(Width::Narrow as usize, self.agents)];
        let mut parts = rows.iter().flat_map(|row| {
            <[_; 2]>::from(row.split_at(self.length - self.narrow)).into_iter().zip(limits)
        });
        parts
            .find_map(|(part, limit)| part.iter().copied().find(|x| x.is_nan() || x.abs() >= limit))
    }

    /// The sum of these rows under masks. If a number cannot be a term, all are left out with their
    /// masks. The total is then noise, where it would else be the sum over the other agents.
    pub(super) fn seal(self, rows: &[Vec<f64>], halts: bool, streams: Streams<'_>) -> Vec<u64> {
        let (mut words, mut noise) = (vec![0; self.words()], streams.noise());
        match self.misfit(rows) {
            Some(misfit) => {
                words[if misfit.is_finite() { TOO_LARGE } else { NOT_FINITE }] = noise()
            }
            None => self.sections().iter().for_each(|section| {
                in_words!(section.width, seal(section, rows, &mut words, streams))
            }),
        }
        let head = &mut words[..self.head()];
        head[HALT] = if halts { noise() } else { 0 };
        for (at, ladder) in head[FLAGS..].chunks_mut(RUNGS).enumerate() {
            let largest = rows.iter().fold(0.0, |most, row| row[at].max(most));
            let climbed = (0..RUNGS).take_while(|&rungs| bound(rungs) < largest).count();
            ladder[..climbed].fill_with(&mut noise);
        }
        streams.mask::<1>(head, 0);
        words
    }

    /// Adds the words of another agent, as they came.
    pub(super) fn add(self, sum: &mut [u64], message: &[u8]) {
        add_bytes::<1>(&mut sum[..self.head()], message, false);
        for Section { width, words, .. } in self.sections() {
            in_words!(
                width,
                add_bytes(&mut sum[words.clone()], &message[8 * words.start..], false)
            );
        }
    }

    /// Reads the sum of all agents' words.
    pub(super) fn open(self, sum: &[u64]) -> Total {
        let head = &sum[..self.head()];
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
        for Section { width, words, .. } in self.sections() {
            in_words!(width, open(&sum[words], &mut numbers));
        }
        Total { verdict: Verdict::Sound, is_halted, numbers }
    }
}

fn seal<const L: usize>(
    section: &Section,
    rows: &[Vec<f64>],
    words: &mut [u64],
    streams: Streams<'_>,
) {
    words[section.words.clone()].par_chunks_mut(PIECE).enumerate().for_each(|(piece, words)| {
        for row in rows {
            let values = &row[section.numbers.start + piece * PIECE / L..];
            for (sum, &value) in words.as_chunks_mut::<L>().0.iter_mut().zip(values) {
                fixed::add(sum, fixed::encode(value), false);
            }
        }
        streams.mask::<L>(words, section.words.start + piece * PIECE);
    });
}

fn open<const L: usize>(words: &[u64], numbers: &mut Vec<f64>) {
    numbers.extend(words.as_chunks().0.iter().copied().map(fixed::decode::<L>));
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
        crate::vector::is_finite(&numbers).then_some(Self {
            verdict,
            is_halted: opening & 1 == 1,
            numbers,
        })
    }
}
