//! The addresses of sockets, from the tables of the process's own network namespace.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use foldhash::{HashMap, HashSet};
use proftally_capture::TaskId;

use super::unix;
use crate::outside::procfs;
use crate::target::now;

/// The names are forgotten when there are more, since sockets come and go.
const MOST_NAMES: usize = 16_384;
/// A datagram socket can change its peer, so its name is kept only so long.
const DATAGRAM_NAME_LIFE_NS: u64 = 100_000_000;
/// The state of a listening socket in `/proc/net/tcp`.
const LISTEN: &str = "0A";

/// Names by inode. Unlike a descriptor's number, that is not soon used again.
#[derive(Default)]
pub(super) struct Sockets(HashMap<u64, Name>);

struct Name {
    text: Vec<u8>,
    expiry: u64,
}

impl Sockets {
    /// The socket's name, and whether it has its address.
    pub(super) fn name(&mut self, task: TaskId, fd: i32, inode: u64) -> (Vec<u8>, bool) {
        if let Some(name) = self.0.get(&inode).filter(|name| now() < name.expiry) {
            return (name.text.clone(), true);
        }
        if self.0.len() >= MOST_NAMES {
            self.0.clear();
        }
        let protocol = protocol(task, fd).unwrap_or_else(|| "socket".into());
        let protocol = match protocol.as_str() {
            "tcp" | "tcpv6" => self.read_table(task, "tcp", protocol.ends_with("v6"), inode),
            "udp" | "udpv6" => self.read_table(task, "udp", protocol.ends_with("v6"), inode),
            "unix" | "unix-stream" => {
                if let Some(text) = unix::name(task, inode) {
                    self.0.insert(inode, Name { text, expiry: u64::MAX });
                }
                "unix"
            }
            _ => return (protocol.into_bytes(), true),
        };
        self.0.get(&inode).map_or((protocol.into(), false), |name| (name.text.clone(), true))
    }

    /// Reading a table is slow, so it stops at the `wanted` inode and notes the rows before it too.
    fn read_table<'a>(
        &mut self,
        task: TaskId,
        protocol: &'a str,
        is_v6: bool,
        wanted: u64,
    ) -> &'a str {
        let table = format!("net/{protocol}{}", if is_v6 { "6" } else { "" });
        let Ok(file) = File::open(procfs::path(task, &table)) else { return protocol };
        let expiry = if protocol == "tcp" { u64::MAX } else { now() + DATAGRAM_NAME_LIFE_NS };
        // Listening sockets come first.
        let mut listening_ports = HashSet::default();
        for line in BufReader::new(file).lines().map_while(Result::ok) {
            let Some(row) = Row::parse(&line) else { continue };
            if row.is_listening {
                listening_ports.insert(row.local.port());
            }
            if row.inode == wanted || self.0.len() < MOST_NAMES / 2 {
                let text = row.name(protocol, &listening_ports).into_bytes();
                self.0.insert(row.inode, Name { text, expiry });
            }
            if row.inode == wanted {
                break;
            }
        }
        protocol
    }
}

/// Such as `tcp`, `udpv6` or `netlink`.
fn protocol(task: TaskId, fd: i32) -> Option<String> {
    let mut name = [0; 32];
    let path = procfs::path(task, &format!("fd/{fd}"));
    let length = rustix::fs::getxattr(path, "system.sockprotoname", &mut name[..]).ok()?;
    Some(str::from_utf8(&name[..length]).ok()?.trim_end_matches('\0').to_ascii_lowercase())
}

/// A line of `/proc/net/tcp` or its like.
struct Row {
    local: SocketAddr,
    remote: SocketAddr,
    is_listening: bool,
    inode: u64,
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace().skip(1);
        let (local, remote) = (address(words.next()?)?, address(words.next()?)?);
        let is_listening = words.next()? == LISTEN;
        Some(Self { local, remote, is_listening, inode: words.nth(5)?.parse().ok()? })
    }

    /// A client's own port is left out, so that all connections to one service add up.
    fn name(&self, protocol: &str, listening_ports: &HashSet<u16>) -> String {
        let Self { local, remote, .. } = self;
        if remote.port() == 0 {
            format!("{protocol} {local} (listening)")
        } else if listening_ports.contains(&local.port()) {
            format!("{protocol} {local} from {}", remote.ip())
        } else {
            format!("{protocol} {remote}")
        }
    }
}

/// `ADDRESS:PORT` in hexadecimal, where the address consists of words in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
