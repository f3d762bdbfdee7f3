//! Reads the arrays that scripts return.

use jiff::Timestamp;
use redis::{FromRedisValue, Value};

use super::{Result, StoreError};
use crate::lock::{DoneMark, Holder, Lease, LockStatus, Mode, Name, Token, Waiter};

/// A script's reply: a word that says what happened, then its fields.
pub struct Reply {
    pub word: String,
    pub fields: Fields,
}

impl Reply {
    pub fn new(value: Value) -> Result<Self> {
        let mut fields = Fields::new(value)?;
        Ok(Self { word: fields.next()?, fields })
    }
}

pub struct Fields(std::vec::IntoIter<Value>);

pub fn malformed() -> StoreError {
    StoreError::Failed("the store sent a reply that this server cannot read".into())
}

impl Fields {
    fn new(value: Value) -> Result<Self> {
        match value {
            Value::Array(items) => Ok(Self(items.into_iter())),
            _ => Err(malformed()),
        }
    }

    pub fn next<T: FromRedisValue>(&mut self) -> Result<T> {
        T::from_redis_value(self.0.next().unwrap_or(Value::Nil)).map_err(|_| malformed())
    }

    fn label(&mut self) -> Result<Option<String>> {
        Ok(Some(self.next::<String>()?).filter(|text| !text.is_empty()))
    }

    fn instant(&mut self) -> Result<Timestamp> {
        Timestamp::from_millisecond(self.next()?).map_err(|_| malformed())
    }

    fn mode(&mut self) -> Result<String> {
        let mode = if self.next::<u64>()? == 0 { Mode::Exclusive } else { Mode::Shared };
        Ok(mode.as_str().into())
    }

    fn state(&mut self) -> Result<String> {
        let state = ["active", "revoked", "min_hold"].get(self.next::<usize>()?).copied();
        state.map(String::from).ok_or_else(malformed)
    }

    fn each<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = Self::new(self.0.next().unwrap_or(Value::Nil))?;
        items.0.map(|item| read(&mut Self::new(item)?)).collect()
    }

    pub fn lease(&mut self, name: &Name, token: &Token) -> Result<Lease> {
        Ok(Lease {
            name: name.as_str().into(),
            token: token.clone(),
            fence: self.next()?,
            owner: self.label()?,
            mode: self.mode()?,
            ttl_ms: self.next()?,
            expires_at: self.instant()?,
            waited_ms: 0,
        })
    }

    pub fn holders(&mut self) -> Result<Vec<Holder>> {
        self.each(|holder| {
            Ok(Holder {
                owner: holder.label()?,
                fence: holder.next()?,
                mode: holder.mode()?,
                state: holder.state()?,
                once: holder.label()?,
                acquired_at: holder.instant()?,
                expires_at: holder.instant()?,
                ttl_ms: holder.next()?,
            })
        })
    }

    pub fn status(&mut self, name: &Name) -> Result<LockStatus> {
        let holding = self.next()?;
        Ok(LockStatus {
            name: name.as_str().into(),
            held: holding > 0,
            holding,
            holders: self.holders()?,
            waiting: self.next()?,
            next: self.each(|place| Ok(Waiter { owner: place.label()?, mode: place.mode()? }))?,
            version: self.next()?,
        })
    }

    pub fn done_mark(&mut self) -> Result<DoneMark> {
        Ok(DoneMark {
            id: self.next()?,
            owner: self.label()?,
            fence: self.next()?,
            finished_at: self.instant()?,
            expires_at: self.instant()?,
        })
    }
}
