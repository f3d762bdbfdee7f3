//! Every integration test, in one binary because linking is slow.

mod behaviour;
mod browser;
mod chart;
mod cli;
mod examples;
mod faults;
mod http;
mod libraries;
mod manual;
mod sdks;
mod store;
mod support;
