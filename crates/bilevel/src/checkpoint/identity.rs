//! What a run is, as against how far it has got. A checkpoint suits only a run that is the same.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::CheckpointError;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) settings: BTreeMap<String, String>,
    /// What a key means where `settings` lacks it. These are always this release's.
    #[serde(skip)]
    pub(crate) defaults: BTreeMap<String, String>,
    /// Each hosted agent, with the fingerprint of its data and its lengths of x and y.
    pub(crate) data: BTreeMap<usize, (u64, usize, usize)>,
}

impl Identity {
    /// Names the first difference from the run that wrote the file at `path`.
    pub(crate) fn check(&self, saved: &Self, path: &Path) -> Result<(), CheckpointError> {
        let path = path.to_owned();
        // A change of solver explains those of its settings, which come later in the alphabet.
        let keys = itertools::merge(self.settings.keys(), saved.settings.keys());
        let values = |key| {
            [saved, self].map(|identity| identity.settings.get(key).or(self.defaults.get(key)))
        };
        if let Some(key) = keys.into_iter().find(|&key| values(key)[0] != values(key)[1]) {
            let [saved, now] =
                values(key).map(|value| value.map_or("not set".to_owned(), String::clone));
            return Err(CheckpointError::OtherSetting { path, key: key.clone(), saved, now });
        }
        if !self.data.keys().eq(saved.data.keys()) {
            return Err(CheckpointError::OtherAgents { path, agents: saved.data.len() });
        }
        match self.data.iter().find(|(agent, data)| saved.data[agent] != **data) {
            Some((&agent, _)) => Err(CheckpointError::OtherData { path, agent }),
            None => Ok(()),
        }
    }
}
