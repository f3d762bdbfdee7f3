//! The part of Redis's `struct` library that the scripts use: big-endian `B`, `H`, `In`, `i8`, `d`
//! and `cn`, where `c0` takes its length from the number before it.

use mlua::{Error, FromLua, Lua, LuaString, MultiValue, Result, Table, Value};

enum Field {
    Unsigned(usize),
    Signed,
    Double,
    Text(usize),
}

pub fn library(lua: &Lua) -> Result<Table> {
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(unpack)?),
    ])
}

fn fields(format: &[u8]) -> impl Iterator<Item = Result<Field>> {
    // Each field is a letter and its digits. The first chunk is the byte order.
    format.chunk_by(|_, next| next.is_ascii_digit()).skip(1).map(|field| {
        let size = field[1..].iter().fold(0, |size, digit| 10 * size + usize::from(digit - b'0'));
        match (field[0], size) {
            (b'B', 0) => Ok(Field::Unsigned(1)),
            (b'H', 0) => Ok(Field::Unsigned(2)),
            (b'I', 1..=8) => Ok(Field::Unsigned(size)),
            (b'i', 8) => Ok(Field::Signed),
            (b'd', 0) => Ok(Field::Double),
            (b'c', _) => Ok(Field::Text(size)),
            _ => Err(Error::runtime("unsupported struct format")),
        }
    })
}

fn pack(lua: &Lua, (format, mut values): (LuaString, MultiValue)) -> Result<LuaString> {
    let mut packed = Vec::with_capacity(128);
    for field in fields(&format.as_bytes()) {
        let value = values.pop_front().unwrap_or(Value::Nil);
        match field? {
            Field::Unsigned(size) => {
                packed.extend(&u64::from_lua(value, lua)?.to_be_bytes()[8 - size..])
            }
            Field::Signed => packed.extend(i64::from_lua(value, lua)?.to_be_bytes()),
            Field::Double => packed.extend(f64::from_lua(value, lua)?.to_be_bytes()),
            Field::Text(_) => packed.extend(&*LuaString::from_lua(value, lua)?.as_bytes()),
        }
    }
    lua.create_string(packed)
}

/// Returns the values, then the position after them. Positions count from 1.
fn unpack(
    lua: &Lua,
    (format, packed, from): (LuaString, LuaString, Option<usize>),
) -> Result<MultiValue> {
    let (packed, mut at) = (packed.as_bytes(), from.unwrap_or(1) - 1);
    let mut take = |size: usize| {
        at += size;
        packed.get(at - size..at).ok_or_else(|| Error::runtime("data string too short"))
    };
    let unsigned = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let mut values = MultiValue::with_capacity(16);
    for field in fields(&format.as_bytes()) {
        let value = match field? {
            Field::Unsigned(size) => Value::Number(unsigned(take(size)?) as f64),
            Field::Signed => Value::Number(unsigned(take(8)?) as i64 as f64),
            Field::Double => Value::Number(f64::from_bits(unsigned(take(8)?))),
            Field::Text(0) => {
                let size = usize::from_lua(values.pop_back().unwrap_or(Value::Nil), lua)?;
                Value::String(lua.create_string(take(size)?)?)
            }
            Field::Text(size) => Value::String(lua.create_string(take(size)?)?),
        };
        values.push_back(value);
    }
    values.push_back(Value::Number(at as f64 + 1.0));
    Ok(values)
}
