//! Which notices of the data a run's settings leave worth telling.

use bilevel::data::Notice;
use bilevel::problem::Precision;

use crate::settings::Settings;

pub(super) fn to_tell(notices: &[Notice], given: &Settings) -> Vec<String> {
    let is_cleaning = given.problem() == "cleaning";
    let is_moot = |notice: &Notice| match notice {
        Notice::FewAmounts { .. } | Notice::LikelyCounts { .. } | Notice::LikelyClasses { .. } => {
            given.known_loss().is_some()
        }
        // Trusted rows may well be training rows that someone has checked.
        Notice::SharedRows { role, .. } | Notice::SharedPeople { role, .. } => {
            is_cleaning && *role == "validation"
        }
        Notice::LackingClasses { .. } => given.known_loss().is_some_and(|loss| !loss.has_classes()),
        Notice::FarTargets { .. } => given.precision() == Precision::F64 || given.is_additive(),
        _ => false,
    };
    let told = |notice: &Notice| match notice {
        Notice::LackingClasses { rows, classes }
            if is_cleaning && rows == "the validation data" =>
        {
            Notice::UntrustedClasses { classes: classes.clone() }.to_string()
        }
        _ => notice.to_string(),
    };
    notices.iter().filter(|notice| !is_moot(notice)).map(told).collect()
}
