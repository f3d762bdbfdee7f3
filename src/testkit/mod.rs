//! What only tests use.

mod disk;
mod layers;
mod promises;
mod simulation;
mod twins;
