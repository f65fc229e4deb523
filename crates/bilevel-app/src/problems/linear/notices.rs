//! Which notices of the data a run's settings leave worth telling.

use bilevel::data::Notice;
use bilevel::problem::Precision;

use crate::settings::Settings;

pub(super) fn to_tell(notices: &[Notice], given: &Settings) -> Vec<String> {
    let is_moot = |notice: &Notice| match notice {
        Notice::FewAmounts { .. } => given.known_loss().is_some(),
        Notice::LackingClasses { .. } => given.known_loss().is_some_and(|loss| !loss.has_classes()),
        Notice::FarTargets { .. } => given.precision() == Precision::F64 || given.is_additive(),
        _ => false,
    };
    notices.iter().filter(|notice| !is_moot(notice)).map(Notice::to_string).collect()
}
