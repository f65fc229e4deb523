//! A run's checkpoints: which parts they hold, and when they are read.

use super::Run;
use crate::Result;
use crate::checkpoint::{CheckpointSettings, Folder, Resumed, Stored};

impl Run<'_> {
    /// Saves checkpoints from now on. The first takes the place of any that the folder has.
    pub fn save_checkpoints(&mut self, settings: CheckpointSettings) -> Result<()> {
        self.checkpoints = Some(self.open(settings)?);
        Ok(())
    }

    /// Goes on from the latest whole checkpoint that all processes have in their folders, and saves
    /// further ones there. With none, the run stays where it is. After an error, drop the run.
    pub fn resume(&mut self, settings: CheckpointSettings) -> Result<Resumed> {
        let mut folder = self.open(settings)?;
        let (checkpoint, resumed) = folder.latest(&mut self.network)?;
        if let Some(mut checkpoint) = checkpoint {
            checkpoint.check_memory()?;
            let Self { course, network, oracle, recursion, .. } = self;
            let parts: [&mut dyn Stored; 3] = [course, &mut network.log, &mut oracle.draws];
            parts.into_iter().try_for_each(|part| checkpoint.restore(part))?;
            match checkpoint.version {
                1 => checkpoint.read_with(|file| recursion.restore_version_1(file))?,
                _ => checkpoint.restore(&mut **recursion)?,
            }
        }
        self.checkpoints = Some(folder);
        Ok(resumed)
    }

    fn open(&mut self, settings: CheckpointSettings) -> Result<Folder> {
        // An earlier call may hold the lock of the same folder.
        self.checkpoints = None;
        Ok(Folder::open(settings, self.identity.clone(), self.network.hosted())?)
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.settle()?;
        let Self { course, network, oracle, recursion, checkpoints: Some(folder), .. } = self
        else {
            return Ok(());
        };
        let log = network.log.clone();
        Ok(folder.save(&[course, &log, &oracle.draws, &**recursion], network)?)
    }
}
