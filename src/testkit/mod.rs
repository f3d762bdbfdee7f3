//! What only tests use.

mod disk;
mod layers;
mod model;
mod promises;
mod simulation;
mod twins;
