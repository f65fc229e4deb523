//! What can be learned from the agents' messages, with their guards and without.

mod additive;
mod names;
mod numbers;
mod personal;
mod solvers;
mod tap;
