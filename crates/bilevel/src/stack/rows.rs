//! Where a stack's numbers are: in a row for each agent, in one that all share, or on a card.
//!
//! Each form is made from another when it is first asked for, and a change to one drops the others.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::card::Held;

/// A shorter row is copied for each agent, which spares making the copies again and again.
const SHARED_WIDTH: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Rows {
    each: OnceLock<Vec<Vec<f64>>>,
    /// With the number of agents.
    common: Option<(Vec<f64>, usize)>,
    held: OnceLock<Box<dyn Held>>,
}

impl Rows {
    pub(super) fn new(rows: Vec<Vec<f64>>) -> Self {
        Self { each: rows.into(), ..Self::default() }
    }

    pub(super) fn repeated(row: Vec<f64>, agents: usize) -> Self {
        match row.len() < SHARED_WIDTH {
            true => Self::new(vec![row; agents]),
            false => Self { common: Some((row, agents)), ..Self::default() },
        }
    }

    /// Keeps just one of rows that are long and equal.
    pub(super) fn share_if_equal(&mut self) {
        let bits = |row| bytemuck::cast_slice::<f64, u64>(self.row(row));
        let agents = self.agents();
        if agents > 1 && bits(0).len() >= SHARED_WIDTH && (1..agents).all(|at| bits(at) == bits(0))
        {
            *self = Self::repeated(self.row(0).to_vec(), agents);
        }
    }

    pub(super) fn agents(&self) -> usize {
        match (&self.common, self.held()) {
            (Some((_, agents)), _) => *agents,
            (_, Some(held)) => held.shape().agents,
            _ => self.each().len(),
        }
    }

    pub(super) fn common(&self) -> Option<&[f64]> {
        self.common.as_ref().map(|(row, _)| &row[..])
    }

    #[inline]
    pub(super) fn row(&self, index: usize) -> &[f64] {
        self.common().unwrap_or_else(|| &self.each()[index])
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        (0..self.agents()).map(|index| self.row(index))
    }

    #[inline]
    pub(super) fn each(&self) -> &[Vec<f64>] {
        self.each.get_or_init(|| match (&self.common, self.held()) {
            (Some((row, agents)), _) => vec![row.clone(); *agents],
            (_, held) => held.map(Held::fetch).unwrap_or_default(),
        })
    }

    pub(super) fn each_mut(&mut self) -> &mut [Vec<f64>] {
        self.each();
        (self.common, self.held) = Default::default();
        self.each.get_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    /// Returns false, and does nothing, for a row that is too short to be shared.
    pub(super) fn share(&mut self, row: &[f64]) -> bool {
        if row.len() >= SHARED_WIDTH {
            let agents = self.agents();
            let mut own = self.common.take().unwrap_or_default().0;
            crate::vector::assign(&mut own, row);
            *self = Self::repeated(own, agents);
        }
        row.len() >= SHARED_WIDTH
    }

    pub(super) fn held(&self) -> Option<&dyn Held> {
        self.held.get().map(Box::as_ref)
    }

    /// Its copy on a card, which `send` makes if there is none.
    pub(super) fn held_or(&self, send: impl FnOnce(&[Vec<f64>]) -> Box<dyn Held>) -> &dyn Held {
        &**self.held.get_or_init(|| send(self.each()))
    }

    /// For when the copy on the card has been changed.
    pub(super) fn leave_to_card(&mut self) {
        (self.each, self.common) = Default::default();
    }
}

impl Clone for Rows {
    fn clone(&self) -> Self {
        match &self.common {
            // Zeros that are never written take no memory.
            Some((row, agents)) if row.iter().all(|entry| entry.to_bits() == 0) => {
                Self::repeated(vec![0.0; row.len()], *agents)
            }
            Some((row, agents)) => Self::repeated(row.clone(), *agents),
            None => Self::new(self.each().to_vec()),
        }
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut rows = Self::new(Vec::deserialize(deserializer)?);
        rows.share_if_equal();
        Ok(rows)
    }
}

#[test]
fn a_long_row_is_kept_once_until_an_agent_changes_its_own() {
    let long = Vec::from_iter((0..SHARED_WIDTH).map(|at| at as f64));
    let stored = rmp_serde::to_vec(&Rows::repeated(long.clone(), 3)).unwrap();
    assert!(stored == rmp_serde::to_vec(&[&long; 3][..]).unwrap());

    let mut rows: Rows = rmp_serde::from_slice(&stored).unwrap();
    assert!(std::ptr::eq(rows.row(0), rows.row(2)));
    rows.each_mut()[1][7] = -1.0;
    assert!(rows.iter().map(|row| row[7]).eq([7.0, -1.0, 7.0]));
    assert!(rows.share(&long) && rows.each() == [long.clone(), long.clone(), long]);
}
