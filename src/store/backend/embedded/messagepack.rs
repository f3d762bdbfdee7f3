//! Redis's `cmsgpack` library, for the values that the script meets: no fractions, and strings
//! that need not be UTF-8.

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};
use rmp::{Marker, decode, encode};

use crate::store::protocol::Arg;

pub fn library(lua: &Lua) -> Result<Table> {
    let pack = |lua: &Lua, values: MultiValue| {
        let mut packed = Vec::new();
        values.iter().try_for_each(|value| write(&mut packed, value))?;
        lua.create_string(packed)
    };
    let unpack = |lua: &Lua, packed: LuaString| {
        let (bytes, mut values) = (packed.as_bytes(), MultiValue::new());
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            values
                .push_back(read(lua, &mut rest).ok_or_else(|| Error::runtime("bad MessagePack"))?);
        }
        Ok(values)
    };
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(unpack)?),
    ])
}

fn write(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    match value {
        Value::Boolean(flag) => flag.write(out),
        Value::Integer(number) => _ = encode::write_sint(out, *number),
        Value::Number(number) => _ = encode::write_sint(out, *number as i64),
        Value::String(text) => text.as_bytes()[..].write(out),
        Value::Table(table) => {
            let pairs: Vec<(Value, Value)> = table.pairs().collect::<Result<_>>()?;
            if pairs.len() == table.raw_len() {
                _ = encode::write_array_len(out, pairs.len() as u32);
                table.sequence_values().try_for_each(|item| write(out, &item?))?;
            } else {
                _ = encode::write_map_len(out, pairs.len() as u32);
                pairs.iter().try_for_each(|(key, item)| write(out, key).and(write(out, item)))?;
            }
        }
        // A command's error is packed as its text.
        Value::Error(error) => error.to_string().as_str().write(out),
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

fn read(lua: &Lua, rest: &mut &[u8]) -> Option<Value> {
    Some(match Marker::from_u8(*rest.first()?) {
        Marker::Null => decode::read_nil(rest).map(|()| Value::Nil).ok()?,
        Marker::True | Marker::False => Value::Boolean(decode::read_bool(rest).ok()?),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            let length = decode::read_str_len(rest).ok()? as usize;
            Value::String(lua.create_string(rest.split_off(..length)?).ok()?)
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let items = (0..decode::read_array_len(rest).ok()?).map(|_| read(lua, rest));
            Value::Table(lua.create_sequence_from(items.collect::<Option<Vec<_>>>()?).ok()?)
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let pairs =
                (0..decode::read_map_len(rest).ok()?).map(|_| read(lua, rest).zip(read(lua, rest)));
            Value::Table(lua.create_table_from(pairs.collect::<Option<Vec<_>>>()?).ok()?)
        }
        _ => Value::Number(decode::read_int::<i64, _>(rest).ok()? as f64),
    })
}
