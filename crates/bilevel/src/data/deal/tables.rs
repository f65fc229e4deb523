//! The users' tables: read, agreed on, guarded and encoded on their way to shards.

use super::{Dealer, Role};
use crate::data::files::{self, Files};
use crate::data::sites::Sites;
use crate::data::statistics::encode_shards;
use crate::data::table::Agreement;
use crate::data::{
    DataError, DataSettings, Dataset, GuardError, Input, Kind, Notice, Shard, guard, review,
};
use crate::{Network, Result};

impl Dealer<'_> {
    pub(super) fn deal_tables(
        &self,
        paths: &[Input],
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<(Vec<Shard>, Vec<f64>)> {
        let DataSettings { table: settings, policy, validation, test, .. } = self.settings;
        let (train, (validation, test)) = rayon::join(
            || self.read(paths, Role::Train),
            || (self.read(validation, Role::Validation), self.read(test, Role::Test)),
        );
        let mut files = [train?, validation?, test?];
        if let Some(policy) = policy {
            guard::screen::screen(&mut files, settings, policy, network, notices)?;
        }
        let [train, validation, test] = files;
        let spoken_for = |(index, agent)| {
            [&train, &validation].map(|files| Some(&**files.spoken_for(index, agent)?))
        };
        let tables: Vec<_> = network.hosted().enumerate().map(spoken_for).collect();
        let agreement =
            Agreement::reach(&tables, settings, policy.as_ref(), self.is_alone, network, notices)?;
        let sites = train.all().first().zip(settings.site.as_ref());
        let sites = sites.map(|(table, column)| Sites::new(table, column, Some(self.agents)));
        let sites = sites.transpose()?;
        if self.hosted.len() == self.agents {
            notices.extend(agreement.labels.idle_merges(train.all().iter().map(|table| &**table)));
        }

        let mut label = |tables: Files<_>| {
            tables.try_map(|table| {
                files::labelled(table, &agreement, settings.group.as_ref(), notices)
            })
        };
        let respell =
            |tables: Files<_>| tables.try_map(|table| Ok(files::respelled(table, &agreement)));
        let rows = [label(train)?, label(respell(validation)?)?, label(respell(test)?)?];
        let (files, place, mut found) = (rows.clone(), notices.len(), Vec::new());
        // What waits for other agents stays on this thread, or those that share a pool could all be left waiting.
        let dealt = rayon::in_place_scope(|scope| {
            if self.settings.splits.held_out.is_none() {
                scope.spawn(|_| found = review::of_files(&files, &agreement, settings));
            }
            self.deal_cells(rows, &agreement, sites, network, notices)
        });
        notices.splice(place..place, found);
        dealt
    }

    /// From the rows that have a label, to shards of features.
    fn deal_cells(
        &self,
        rows: [Files<Dataset>; 3],
        agreement: &Agreement,
        sites: Option<Sites>,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<(Vec<Shard>, Vec<f64>)> {
        let policy = &self.settings.policy;
        let whole_files = if let Files::Own(each) = &rows[0] { each.clone() } else { Vec::new() };
        let mut shards = self.deal_rows(rows, sites.as_ref(), network)?;
        let (has_classes, mut named) = (self.settings.has_classes, Vec::new());
        if let Some(policy) = policy {
            named = guard::withhold_labels(
                &mut shards,
                agreement,
                has_classes,
                policy,
                network,
                notices,
            )?;
        }
        // Alone, an agent cannot tell what the others train on.
        if !self.is_alone {
            notices.extend(review::leave_out_untrained(
                &mut shards,
                agreement,
                self.settings,
                network,
            )?);
        }
        if let Some(policy) = policy {
            let folds = self.folds_of(&shards);
            guard::cells::withhold(&mut shards, folds, &agreement.inputs, policy, notices)?;
        }
        // Alone, an agent may have taken amounts for rare classes.
        if let Some(policy) = policy.as_ref().filter(|_| !self.is_alone || named.is_empty()) {
            guard::rows::check_shards(&shards, policy, notices)?;
        }
        for (agent, shard) in self.hosted.clone().zip(&mut shards) {
            self.settings.splits.hold_out(self.seed, agent, shard)?;
        }
        review::of_shards(&shards, whole_files, agreement, self.settings, network, notices)?;
        encode_shards(&mut shards, agreement.clone(), self.settings, network, notices)?;
        if policy.is_some()
            && !self.is_alone
            && shards[0].train.kind() == Kind::Table
            && shards[0].train.width() == 0
        {
            return Err(DataError::Guard(GuardError::NothingLeft).into());
        }
        Ok((shards, named))
    }
}
