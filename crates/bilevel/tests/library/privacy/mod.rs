//! What can be learned from the agents' messages, with their guards and without.

mod names;
mod numbers;
mod solvers;
mod tap;
