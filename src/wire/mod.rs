//! What crosses HTTP, for the server and the client alike.

mod bodies;
mod fields;
mod problem;
mod queries;
mod replies;

pub use bodies::{
    AcquireRequest, LockList, Readiness, ReleaseRequest, RenewRequest, RevokeRequest,
};
pub use fields::Fields;
pub use problem::{Code, Problem};
pub use queries::{ListQuery, WatchQuery, cursor_of};
pub use replies::{DoneMark, Holder, Lease, LockStatus, Released, ServerInfo, ServerList};
