//! Leasehold is a lock service: an HTTP server in front of Redis, and its command line.
//!
//! Programs use it over HTTP. This library exports only the entry point of the `leasehold` binary.

mod cli;
mod client;
mod job;
mod lock;
mod metrics;
mod server;
mod service;
#[cfg(test)]
mod simulation;
mod store;
mod wire;

pub use cli::main;
