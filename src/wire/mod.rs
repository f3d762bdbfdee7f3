//! What crosses HTTP, for the server and the client alike.

mod bodies;
mod fields;
mod jobs;
mod problem;
mod queries;
mod replies;
mod several;

/// In the detail of the 503 that ends a wait. It is no outage, so clients move on in silence.
pub const STOPPING: &str = "this server is stopping";

pub use self::{
    bodies::*,
    fields::Fields,
    jobs::*,
    problem::{Code, Problem},
    queries::*,
    replies::*,
    several::*,
};
