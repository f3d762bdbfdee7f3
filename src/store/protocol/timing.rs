//! The lengths of time that `docs/safety.md` argues with, in milliseconds. The grace is a flag.

use std::time::Duration;

macro_rules! timings {
    ($($(#[$doc:meta])* $name:ident = $ms:literal;)*) => {
        $($(#[$doc])* pub const $name: Duration = Duration::from_millis($ms);)*
        pub(super) const ALL: &[(&str, u64)] = &[$((stringify!($name), $ms)),*];
    };
}

timings! {
    /// The time between one server's heartbeats in a bucket.
    HEARTBEAT = 1_000;
    /// The first heartbeat after this long, whoever sends it, also tends the bucket.
    TEND_EVERY = 800;
    /// A server that runs is never silent for this long.
    SILENCE = 2_000;
    /// A server reports nothing once this long has passed since it sent its last heartbeat. It
    /// stays on the list for this long and the grace, so its short leases have ended when it is
    /// struck off.
    FRESH = 3_000;
    /// A primary that is cut off goes on answering, so it is believed for no longer than this after
    /// a witness was asked about it.
    TRUST = 2_000;
    /// The time between two questions to the witnesses.
    WITNESS_EVERY = 250;
    /// A newcomer that no member has seen waits this long before it reports. So if a member was out
    /// of touch for less than `UNSEEN - TRUST - LATE`, it knows every server that has reported.
    UNSEEN = 9_000;
    /// An empty Redis that may be new waits this long, which is enough for any running server with
    /// a copy to reach it.
    FIRST_START = 2_000;
    /// How long a server in sync, or a replica, has to confirm something.
    CONFIRM_WITHIN = 1_000;
    /// A disk that has not answered for this long counts as failed.
    HUNG = 3_000;
    /// Redis's clock may run this far ahead of a server's count before the server sets it back.
    SLACK = 100;
    /// A call that arrives this far behind Redis's clock does not run.
    LATE = 1_000;
    /// The longest that connecting, or one call, may take.
    CALL_TIMEOUT = 2_000;
    /// The longest that a request waits for a recovery. It is less than a client waits for its
    /// reply.
    PATIENCE = 4_000;
    /// A server that is handed a notice has this long to send it, before another server is handed
    /// it.
    NOTICE = 10_000;
    /// A server notes the store's clock on its disk at least this often.
    SAVE_EVERY = 10_000;
}

/// Two clocks may drift apart by one part in this many.
pub const DRIFT: u64 = 1_000;

/// No server reports a fence that is this far above the one on its disk, or above what the others
/// have seen. In microseconds it is about a second, so the wall clock soon passes a fence that was
/// raised by it.
pub const FENCE_STEP: u64 = 1 << 20;

pub const fn ms(length: Duration) -> i64 {
    length.as_millis() as i64
}

const _: () = {
    // A server that runs misses a heartbeat before anyone acts on its silence.
    assert!(2 * ms(HEARTBEAT) <= ms(SILENCE) && ms(SILENCE) < ms(FRESH));
    // A lone server tends with every heartbeat.
    assert!(ms(TEND_EVERY) + ms(SLACK) < ms(HEARTBEAT));
    // One slow answer from the witnesses does not use up the trust.
    assert!(4 * ms(WITNESS_EVERY) <= ms(TRUST));
    // A member that waits through a failed call and the old primary's trust still knows the whole
    // list.
    assert!(ms(HEARTBEAT) + ms(CALL_TIMEOUT) + 2 * ms(TRUST) + ms(LATE) < ms(UNSEEN));
    // Every running server reaches an emptied Redis before it is taken for a new one.
    assert!(2 * ms(HEARTBEAT) <= ms(FIRST_START));
    assert!(ms(SLACK) < ms(LATE));
    // A request waits long enough for a first start, and for the trust in an old primary to expire.
    assert!(ms(FIRST_START) + ms(HEARTBEAT) < ms(PATIENCE) && ms(TRUST) + ms(LATE) < ms(PATIENCE));
};
