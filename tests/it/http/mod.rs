//! The server as HTTP clients and operators meet it.

mod document;
mod edge;
mod input;
mod keys;
mod metrics;
mod starting;
mod stopping;
