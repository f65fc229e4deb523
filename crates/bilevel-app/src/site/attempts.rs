//! A site's run, which is set up again whenever any site restarts.

use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::checkpoint::CheckpointError;
use bilevel::data::{DataError, GuardError};
use bilevel::problem::ProblemError;
use bilevel_net::{Site, SiteError};

use crate::error::{Error, Result};
use crate::job::{self, Begin, Finished};
use crate::plan::Plan;
use crate::seat::Seat;
use crate::settings::as_flags;
use crate::store::Folder;

/// Gets whatever results there are, and is told whether a fault cut them short.
pub(super) type Conclude<'a> = &'a mut dyn FnMut(Finished, bool) -> Result<()>;

pub(super) struct Attempts<'a> {
    pub(super) name: String,
    pub(super) names: Vec<String>,
    pub(super) plan: Plan,
    pub(super) folder: &'a Folder,
    /// Whether the run has begun anew in place of an earlier one.
    pub(super) has_replaced: bool,
}

impl Attempts<'_> {
    pub(super) fn run(
        &mut self,
        site: Site,
        log: fn(&str),
        begin: Begin<'_, '_>,
        conclude: Conclude<'_>,
    ) -> Result<()> {
        let Self { name, names, plan, folder, has_replaced } = self;
        let has_begun = AtomicBool::new(false);
        loop {
            plan.settings.overwrite &= !has_begun.load(Ordering::Relaxed);
            let begin =
                |setup: &_| begin(setup).inspect(|_| has_begun.store(true, Ordering::Relaxed));
            let seat = Seat::new(&site, plan.settings.secure_sums, folder, plan.settings.overwrite);
            let had_work = folder.holds_work();
            let solved = job::solve_in(Some(folder.clone()), plan, &seat, &begin);
            *has_replaced |= had_work && seat.is_anew();
            let (run, fault) = match solved {
                Ok(mut run) => match run.fault.take() {
                    Some(fault) => (Some(run), fault),
                    None => {
                        let concluded = conclude(run, false);
                        site.leave();
                        return concluded;
                    }
                },
                Err(Error::Library(bilevel::Error::Network(fault))) => (None, fault),
                // Word of a failure could reach a site before it has found the cause itself.
                Err(error) if seat.has_made_contact() && is_found_by_all(&error) => {
                    site.leave();
                    return Err(error);
                }
                Err(other) => return Err(explained(other, site, names)),
            };
            let fault = site.explain(fault);
            if !matches!(fault, SiteError::Restarted) {
                run.map_or(Ok(()), |run| conclude(run, true))?;
                return Err(fault.into());
            }
            log(&format!("{name}: going back to the last checkpoint that all sites have"));
        }
    }
}

/// Whether it follows from what the sites have agreed on.
fn is_found_by_all(error: &Error) -> bool {
    use DataError::{Guard, NotTwoClasses, OneClass, TooSmallToMask, UnlikeFiles};
    use GuardError::{NothingLeft, SmallFolds, SmallTotals, UnlikeColumns, UnlikeLabels};
    let error = match error {
        Error::Library(bilevel::Error::Data(error)) => error,
        Error::Library(bilevel::Error::Problem(ProblemError::Separated { .. }))
        | Error::Interrupted => return true,
        _ => return false,
    };
    matches!(
        error,
        Guard(
            NothingLeft
                | SmallFolds { .. }
                | SmallTotals { .. }
                | UnlikeColumns { .. }
                | UnlikeLabels { .. }
        )
    ) || matches!(
        error,
        OneClass { .. } | NotTwoClasses { .. } | TooSmallToMask { .. } | UnlikeFiles { .. }
    )
}

/// Adds the way out to an error that keeps the site from rejoining.
fn explained(error: Error, site: Site, names: &[String]) -> Error {
    use CheckpointError::{InUse, NoneShared, Write};
    match error {
        Error::Library(bilevel::Error::Checkpoint(NoneShared { round, agent })) => {
            let name = names.get(agent).cloned().unwrap_or_default();
            let error = Error::SiteBehind { name, round };
            site.stop_all(as_flags(&error.to_string()));
            error
        }
        Error::Library(bilevel::Error::Checkpoint(Write { .. } | InUse { .. })) => error,
        Error::Library(bilevel::Error::Checkpoint(_)) | Error::NoCheckpoint { .. } => {
            Error::CannotRejoin { cause: error.into() }
        }
        _ => error,
    }
}
