//! For each release, a program that uses every public Rust item that it had. If one no longer
//! compiles, neither do the programs that were written against that release.
#![allow(warnings, clippy::all, reason = "the programs are generated, and only compiled")]

include!("../../../../releases/0.1.0/interface.rs");
