//! The embedded back end: the same scripts, run in process over the commands that they use.

mod commands;
mod keyspace;
mod packing;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use mlua::{Function, Lua, LuaString, Variadic};
use redis::Value;

use self::keyspace::Keyspace;
use super::{Result, StoreError, Wake, WakeSink, call::Call};

pub struct Embedded {
    interpreter: Mutex<Interpreter>,
    keyspace: Arc<Mutex<Keyspace>>,
    /// The wall clock is read once, so that a later step of it cannot end a lease early.
    started: (Instant, i64),
    /// Overrides the clock, in microseconds.
    #[cfg(test)]
    pub fixed_time: Mutex<Option<i64>>,
}

struct Interpreter {
    lua: Lua,
    compiled: HashMap<&'static str, Function>,
}

impl From<mlua::Error> for StoreError {
    fn from(error: mlua::Error) -> Self {
        Self::Failed(format!("the embedded store failed: {error}"))
    }
}

impl Embedded {
    pub fn open(wakes: WakeSink) -> Result<Self> {
        let keyspace = Arc::new(Mutex::new(Keyspace::default()));
        let lua = Lua::new();
        let data = Arc::clone(&keyspace);
        let call = lua.create_function(move |lua, words: Variadic<LuaString>| {
            let words: Vec<Vec<u8>> = words.iter().map(|word| word.as_bytes().to_vec()).collect();
            if let [command, _channel, message] = &words[..]
                && command == b"PUBLISH"
            {
                Wake::decode(message).into_iter().for_each(&*wakes);
                return Ok(mlua::Value::Integer(0));
            }
            let reply = commands::run(&mut data.lock().unwrap(), &words);
            to_lua(lua, reply.ok_or_else(|| mlua::Error::runtime("unsupported command"))?)
        })?;
        lua.globals().set("redis", lua.create_table_from([("call", call)])?)?;
        lua.globals().set("struct", packing::library(&lua)?)?;

        Ok(Self {
            interpreter: Mutex::new(Interpreter { lua, compiled: HashMap::new() }),
            keyspace,
            started: (Instant::now(), jiff::Timestamp::now().as_microsecond()),
            #[cfg(test)]
            fixed_time: Mutex::default(),
        })
    }

    /// Frees expired keys first. The index sweep makes sure that this happens every second.
    pub fn run(&self, call: &Call) -> Result<Value> {
        let Interpreter { lua, compiled } = &mut *self.interpreter.lock().unwrap();
        self.keyspace.lock().unwrap().advance_to(self.now_us());
        if !compiled.contains_key(call.script.name) {
            // Redis's `#!lua` line becomes a comment.
            let chunk = lua.load(format!("--{}", call.script.source)).set_name(call.script.name);
            compiled.insert(call.script.name, chunk.into_function()?);
        }
        let strings = |words: &mut dyn Iterator<Item = &[u8]>| {
            let words: mlua::Result<Vec<_>> = words.map(|word| lua.create_string(word)).collect();
            lua.create_sequence_from(words?)
        };
        lua.globals().set("KEYS", strings(&mut call.keys())?)?;
        lua.globals().set("ARGV", strings(&mut call.args())?)?;
        Ok(from_lua(compiled[call.script.name].call(())?)?)
    }

    #[cfg(test)]
    pub fn keys(&self) -> Vec<String> {
        let mut keyspace = self.keyspace.lock().unwrap();
        keyspace.advance_to(self.now_us());
        keyspace.keys().map(|key| String::from_utf8_lossy(key).into_owned()).collect()
    }

    fn now_us(&self) -> i64 {
        #[cfg(test)]
        if let Some(fixed) = *self.fixed_time.lock().unwrap() {
            return fixed;
        }
        self.started.1 + self.started.0.elapsed().as_micros() as i64
    }
}

fn to_lua(lua: &Lua, value: Value) -> mlua::Result<mlua::Value> {
    Ok(match value {
        Value::Int(number) => mlua::Value::Number(number as f64),
        Value::BulkString(bytes) => mlua::Value::String(lua.create_string(bytes)?),
        Value::Array(items) => {
            let items: mlua::Result<Vec<_>> =
                items.into_iter().map(|item| to_lua(lua, item)).collect();
            mlua::Value::Table(lua.create_sequence_from(items?)?)
        }
        _ => mlua::Value::Boolean(false),
    })
}

fn from_lua(value: mlua::Value) -> mlua::Result<Value> {
    Ok(match value {
        mlua::Value::Integer(number) => Value::Int(number),
        mlua::Value::Number(number) => Value::Int(number as i64),
        mlua::Value::String(text) => Value::BulkString(text.as_bytes().to_vec()),
        mlua::Value::Table(table) => {
            let items = table.sequence_values().map(|item| from_lua(item?));
            Value::Array(items.collect::<mlua::Result<_>>()?)
        }
        _ => Value::Nil,
    })
}
