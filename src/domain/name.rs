use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::Invalid;

const MAX_BYTES: usize = 256;

macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $check:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                $check(text).map(|()| Self(text.into()))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }
    };
}

checked_text!(
    /// A lock's name, compared byte for byte.
    Name,
    check_name
);
checked_text!(
    /// One occasion of a job.
    OnceId,
    check_name
);
checked_text!(
    /// A label for people. It may hold control characters.
    Owner,
    check_length
);
checked_text!(
    /// What a holder or an operator tells others: a reason, progress or a result.
    Note,
    check_length
);

checked_text!(
    /// The start of some names, or `*` for all.
    NamePrefix,
    check_prefix
);

impl Name {
    /// No lock has this name. Its marks are a bucket's paused prefixes.
    pub const OF_PREFIXES: &str = ".";

    pub fn of_prefixes() -> Self {
        Self(Self::OF_PREFIXES.into())
    }

    /// A name as the store has it, which may be that one.
    pub fn stored(bytes: &[u8]) -> Option<Self> {
        match str::from_utf8(bytes).ok()? {
            Self::OF_PREFIXES => Some(Self::of_prefixes()),
            name => name.parse().ok(),
        }
    }
}

impl NamePrefix {
    pub fn start(&self) -> &str {
        if self.as_str() == "*" { "" } else { self.as_str() }
    }
}

fn check_prefix(text: &str) -> Result<(), Invalid> {
    match text.len() > 1 && text.ends_with('*') {
        true => Err(Invalid("is not a pattern: leave out the `*` at its end")),
        false => check_name(text),
    }
}

fn check_length(text: &str) -> Result<(), Invalid> {
    if text.is_empty() || text.len() > MAX_BYTES {
        return Err(Invalid("must be 1 to 256 bytes of UTF-8"));
    }
    Ok(())
}

fn check_name(text: &str) -> Result<(), Invalid> {
    check_length(text)?;
    if text.chars().any(char::is_control) {
        Err(Invalid("must not contain control characters, such as a line ending"))
    } else if text.trim() != text {
        Err(Invalid("must not start or end with white space"))
    } else if matches!(text, "." | "..") {
        Err(Invalid("must not be `.` or `..`, which URLs cannot carry"))
    } else {
        Ok(())
    }
}
