//! The server as HTTP clients and operators meet it.

mod document;
mod edge;
mod floods;
mod identities;
mod incidents;
mod input;
pub mod keys;
mod metrics;
mod notifications;
mod reference;
mod rotating;
mod starting;
mod stopping;
