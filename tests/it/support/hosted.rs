//! A stand-in for a hosted Redis: a proxy in front of a real one, which hides what the service
//! hides, refuses what it refuses, and keeps its clients' connections open through a failover.

use std::sync::{Arc, Mutex};

use redis::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// Replaces the whole of `INFO`.
    pub info: Option<&'static str>,
    /// Commands, by their first words.
    pub unknown: &'static [&'static str],
    pub scripts_need_a_key: bool,
    /// It answers `CLUSTER SLOTS` as one shard.
    pub is_one_shard: bool,
}

pub struct Hosted {
    pub address: String,
    /// The Redis that answers, even on connections that are open already.
    pub upstream: Arc<Mutex<String>>,
}

impl Hosted {
    pub async fn before(redis: &super::Redis, quirks: Quirks) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let hosted = Self { address, upstream: Arc::new(Mutex::new(redis.address())) };
        let upstream = Arc::clone(&hosted.upstream);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(BufReader::new(client), quirks, Arc::clone(&upstream)));
            }
        });
        hosted
    }
}

/// The bytes of one command or reply.
async fn message(from: &mut BufReader<TcpStream>) -> Option<Vec<u8>> {
    let (mut bytes, mut missing) = (Vec::new(), 1);
    while missing > 0 {
        let start = bytes.len();
        from.read_until(b'\n', &mut bytes).await.ok().filter(|read| *read > 0)?;
        let size = str::from_utf8(&bytes[start + 1..])
            .ok()
            .and_then(|line| line.trim().parse::<usize>().ok());
        missing -= 1;
        match (bytes[start], size) {
            (b'*', Some(count)) => missing += count,
            (b'$', Some(size)) => {
                _ = from.take(size as u64 + 2).read_to_end(&mut bytes).await.ok()?
            }
            _ => {}
        }
    }
    Some(bytes)
}

fn own_reply(quirks: Quirks, command: &[u8], port: u16) -> Option<String> {
    let Ok(Value::Array(words)) = redis::parse_redis_value(command) else { return None };
    let word = |at: usize| redis::from_redis_value_ref::<String>(words.get(at)?).ok();
    let start = format!("{} {}", word(0)?, word(1).unwrap_or_default());
    Some(match &start[..] {
        _ if quirks.unknown.iter().any(|name| start.starts_with(name)) => {
            "-ERR unknown command\r\n".into()
        }
        _ if start.starts_with("INFO") => {
            quirks.info.map(|info| format!("${}\r\n{info}\r\n", info.len()))?
        }
        _ if start.starts_with("EVAL") && quirks.scripts_need_a_key && word(2)? == "0" => {
            "-ERR Lua scripts without any input keys are not supported.\r\n".into()
        }
        "CLUSTER SLOTS" if quirks.is_one_shard => {
            format!("*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$9\r\n127.0.0.1\r\n:{port}\r\n")
        }
        _ => return None,
    })
}

async fn serve(
    mut client: BufReader<TcpStream>,
    quirks: Quirks,
    upstream: Arc<Mutex<String>>,
) -> Option<()> {
    let (port, mut open) =
        (client.get_ref().local_addr().ok()?.port(), None::<(String, BufReader<TcpStream>)>);
    client.get_ref().set_nodelay(true).ok()?;
    loop {
        let (command, wanted) = (message(&mut client).await?, upstream.lock().unwrap().clone());
        if let Some(reply) = own_reply(quirks, &command, port) {
            client.write_all(reply.as_bytes()).await.ok()?;
            continue;
        } else if open.as_ref().is_none_or(|(address, _)| *address != wanted) {
            open = Some((wanted.clone(), BufReader::new(TcpStream::connect(wanted).await.ok()?)));
        }
        let (_, redis) = open.as_mut()?;
        redis.write_all(&command).await.ok()?;
        if command.starts_with(b"*2\r\n$9\r\nSUBSCRIBE") {
            return tokio::io::copy_bidirectional(&mut client, redis).await.ok().map(drop);
        }
        client.write_all(&message(redis).await?).await.ok()?;
    }
}
