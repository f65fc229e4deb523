//! What can be learned from the agents' messages, with their guards and without.

mod names;
mod numbers;
mod personal;
mod solvers;
mod tap;
