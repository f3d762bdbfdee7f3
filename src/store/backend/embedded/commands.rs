//! The Redis commands that the scripts use, in the forms that they use.

use redis::Value;

use super::keyspace::{Bytes, Keyspace, SortedSet};

/// Returns None for a command or form that is not supported. Replies that no script reads are nil.
pub fn run(data: &mut Keyspace, words: &[&[u8]]) -> Option<Value> {
    let text = |data: &Keyspace, key| bulk(data.get(key).and_then(|entry| entry.text.as_ref()));
    match *words {
        [b"TIME"] => {
            let parts = [data.now_us / 1_000_000, data.now_us % 1_000_000];
            return Some(Value::Array(parts.map(digits).into()));
        }
        [b"INFO", ..] => return Some(Value::BulkString(data.info.clone().into())),
        [b"GET", key] => return Some(text(data, key)),
        [b"MGET", ref keys @ ..] => {
            return Some(Value::Array(keys.iter().map(|key| text(data, key)).collect()));
        }
        [b"HGET", key, field] => {
            return Some(bulk(data.get(key).and_then(|entry| entry.hash.get(field))));
        }
        [command @ (b"ZCARD" | b"ZMSCORE" | b"ZRANGE"), key, ref args @ ..] => {
            let empty = SortedSet::default();
            return read_sorted(data.get(key).map_or(&empty, |entry| &entry.sorted), command, args);
        }
        [b"ZREM", key, ref members @ ..] => {
            return data.change(key, |entry| {
                let removed = members.iter().filter(|member| entry.sorted.remove(member));
                Some(Value::Int(removed.count() as i64))
            });
        }
        [b"SET", key, value] => data.change(key, |entry| entry.text = Some(value.to_vec())),
        [b"PUBLISH", _channel, message] => data.published.push(message.to_vec()),
        [b"DEL", key] => data.delete(key),
        [b"HSET", key, ref pairs @ ..] => {
            let pairs =
                pairs.as_chunks().0.iter().map(|[field, value]| (field.to_vec(), value.to_vec()));
            data.change(key, |entry| entry.hash.extend(pairs));
        }
        [b"HDEL", key, ref fields @ ..] => {
            data.change(key, |entry| {
                fields.iter().for_each(|field| drop(entry.hash.remove(*field)))
            });
        }
        [b"ZADD", key, ref args @ ..] => {
            let (keep, pairs): (fn(i64, i64) -> i64, _) = match args {
                [b"GT", pairs @ ..] => (i64::max, pairs),
                [b"LT", pairs @ ..] => (i64::min, pairs),
                pairs => (|_, new| new, pairs),
            };
            for [score, member] in pairs.as_chunks().0 {
                let score = number(score)?;
                data.change(key, |entry| {
                    let before = entry.sorted.scores.get(*member);
                    entry.sorted.insert(before.map_or(score, |old| keep(*old, score)), member);
                });
            }
        }
        _ => return None,
    }
    Some(Value::Nil)
}

fn read_sorted(set: &SortedSet, command: &[u8], args: &[&[u8]]) -> Option<Value> {
    let members = |found: &mut dyn Iterator<Item = &(i64, Bytes)>| {
        found.map(|(_, member)| bulk(Some(member))).collect()
    };
    let items = match (command, args) {
        (b"ZCARD", []) => return Some(Value::Int(set.order.len() as i64)),
        (b"ZMSCORE", members) => {
            let score =
                |member: &&[u8]| set.scores.get(*member).copied().map_or(Value::Nil, digits);
            members.iter().map(score).collect()
        }
        (_, [b"0", last]) => members(&mut set.order.iter().take(number(last)? as usize + 1)),
        (_, [b"0", last, b"REV"]) => {
            members(&mut set.order.iter().rev().take(number(last)? as usize + 1))
        }
        (_, [position, _, b"WITHSCORES"]) => {
            let (position, size) = (number(position)?, set.order.len() as i64);
            let last = position == -1 || position == size - 1;
            let found =
                if last { set.order.last() } else { set.order.iter().nth(position as usize) };
            found.map_or(vec![], |(score, member)| vec![bulk(Some(member)), digits(*score)])
        }
        (_, [from, b"+inf", b"BYSCORE", b"LIMIT", skip, count, b"WITHSCORES"]) => {
            let found = set.order.range((number(from)?, Bytes::new())..);
            let found = found.skip(number(skip)? as usize).take(number(count)? as usize);
            found.flat_map(|(score, member)| [bulk(Some(member)), digits(*score)]).collect()
        }
        (_, [from, to, b"BYSCORE", limit @ ..]) => {
            let (from, to) = ((number(from)?, Bytes::new()), number(to)?);
            let found = set.order.range(from..).take_while(|(score, _)| *score <= to);
            members(&mut found.take(count(limit)?))
        }
        (_, [[b'[', last @ ..], b"-", b"BYLEX", b"REV", limit @ ..]) => {
            members(&mut set.order.range(..=(0, last.to_vec())).rev().take(count(limit)?))
        }
        (_, [[b'(', before @ ..], [b'[', from @ ..], b"BYLEX", b"REV", limit @ ..]) => {
            let found = set.order.range(..(0, before.to_vec())).rev();
            members(&mut found.take_while(|(_, member)| &member[..] >= from).take(count(limit)?))
        }
        (_, [[bracket, from @ ..], [b'(', to @ ..], b"BYLEX", limit @ ..]) => {
            let found = set.order.range((0, from.to_vec())..);
            let found = found.filter(|(_, member)| *bracket == b'[' || member != from);
            members(&mut found.take_while(|(_, member)| &member[..] < to).take(count(limit)?))
        }
        _ => return None,
    };
    Some(Value::Array(items))
}

fn count(limit: &[&[u8]]) -> Option<usize> {
    match limit {
        [] => Some(usize::MAX),
        [b"LIMIT", b"0", count] => number(count)?.try_into().ok(),
        _ => None,
    }
}

fn number(word: &[u8]) -> Option<i64> {
    match word {
        b"-inf" => Some(i64::MIN),
        b"+inf" => Some(i64::MAX),
        _ => str::from_utf8(word).ok()?.parse().ok(),
    }
}

fn digits(number: i64) -> Value {
    Value::BulkString(number.to_string().into())
}

fn bulk(bytes: Option<&Bytes>) -> Value {
    bytes.cloned().map_or(Value::Nil, Value::BulkString)
}
