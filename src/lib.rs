//! Leasehold is a lock service: an HTTP server in front of Redis, and its command line.
//!
//! Programs use it over HTTP. This library exports only the entry point of the `leasehold` binary.

mod api;
mod cli;
mod client;
mod domain;
mod metrics;
mod runner;
mod store;
mod tasks;
#[cfg(test)]
mod testkit;
mod waiting;
mod wire;

pub use cli::main;

/// Requests make many small allocations. With this allocator the rate is about 7% higher.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
