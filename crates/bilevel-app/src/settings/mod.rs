//! The settings of a run: their declarations, reading and layering them, and saving them.

mod declaration;
mod declared;
mod file;
mod layers;
mod library;
mod saved;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use declaration::shown;
pub use declaration::{AtSite, Form, InComparison, Problems, Setting, typed};
pub use declared::{EngineName, SETTINGS, Settings};
pub(crate) use file::IN_MEMORY;
pub use library::duration;
pub(crate) use library::solver_named;
pub use text::{as_flags, declaration_of, respell};
