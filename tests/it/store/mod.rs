//! What needs a real Redis: several servers, connecting, and Redis going wrong.

mod batching;
mod bounded;
mod connecting;
mod fitness;
mod format;
mod hosted;
mod outages;
mod recovery;
mod released;
mod servers;
mod sharding;
mod transfers;
