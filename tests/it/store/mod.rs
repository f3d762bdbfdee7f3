//! What needs a real Redis: several servers, connecting, and Redis going wrong.

mod connecting;
mod fitness;
mod format;
mod outages;
mod recovery;
mod servers;
mod sharding;
