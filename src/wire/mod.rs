//! What crosses HTTP, for the server and the client alike.

mod batch;
mod bodies;
mod fields;
mod hosts;
mod jobs;
mod pauses;
mod problem;
mod queries;
mod recovery;
mod renewals;
mod replies;
mod runs;
mod several;

pub use self::{
    batch::*,
    bodies::*,
    fields::Fields,
    hosts::*,
    jobs::*,
    pauses::*,
    problem::{Code, Problem, Reason},
    queries::*,
    recovery::*,
    renewals::*,
    replies::*,
    runs::*,
    several::*,
};
