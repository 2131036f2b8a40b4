//! The names of Unix sockets. A client's end has none, and only `sock_diag(7)` tells its peer.

use std::fs::{self, File};
use std::io::{Read, Write};

use proftally_capture::TaskId;

use crate::outside::{kernel, procfs};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UDIAG_SHOW_NAME_AND_PEER: u32 = 0x1 | 0x4;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;
const TCP_LISTEN: u8 = 10;
/// The sizes of `nlmsghdr`, `unix_diag_req` and `unix_diag_msg`.
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 24;
const MESSAGE_BYTES: usize = 16;

#[derive(Default)]
struct Socket {
    path: Option<Vec<u8>>,
    is_listening: bool,
    /// The peer's inode, which is 0 until a server has accepted the connection.
    peer: Option<u32>,
}

/// `None` while the socket has neither a name nor a peer.
pub(super) fn name(task: TaskId, inode: u64) -> Option<Vec<u8>> {
    let kernel = kernel::socket_diagnostics().ok();
    let ask = |inode| ask(kernel.as_ref()?, inode);
    let socket = ask(u32::try_from(inode).ok()?).or_else(|| from_table(task, inode))?;
    let path = match (socket.path, socket.peer) {
        (Some(path), _) => Some(path),
        (None, Some(0)) => return None,
        (None, Some(peer)) => ask(peer).and_then(|peer| peer.path),
        (None, None) => None,
    };
    let Some(path) = path else { return Some(b"unix socket".to_vec()) };
    let suffix = if socket.is_listening { " (listening)" } else { "" };
    Some([&b"unix "[..], &path, suffix.as_bytes()].concat())
}

/// The kernel answers only for our own network namespace.
fn ask(mut kernel: &File, inode: u32) -> Option<Socket> {
    let request = [
        &((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[libc::AF_UNIX as u8, 0, 0, 0],
        &u32::MAX.to_ne_bytes(), // in any state
        &inode.to_ne_bytes(),
        &UDIAG_SHOW_NAME_AND_PEER.to_ne_bytes(),
        &[0xff; 8], // with any cookie
    ];
    kernel.write_all(&request.concat()).ok()?;
    let mut reply = [0; 512];
    let length = kernel.read(&mut reply).ok()?;
    let (header, rest) = reply[..length].split_first_chunk::<HEADER_BYTES>()?;
    let (message, mut attributes) = rest.split_first_chunk::<MESSAGE_BYTES>()?;
    if header[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return None;
    }
    let mut socket = Socket { is_listening: message[2] == TCP_LISTEN, ..Socket::default() };
    while let &[a, b, c, d, ..] = attributes {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let content = attributes.get(4..length)?;
        match u16::from_ne_bytes([c, d]) {
            UNIX_DIAG_NAME => socket.path = Some(printable(content)),
            UNIX_DIAG_PEER => socket.peer = Some(u32::from_ne_bytes(content.try_into().ok()?)),
            _ => {}
        }
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(socket)
}

/// A path ends with a zero byte. An abstract name starts with one, which is written as `@`.
fn printable(address: &[u8]) -> Vec<u8> {
    let length = address.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    address[..length].iter().map(|&byte| if byte == 0 { b'@' } else { byte }).collect()
}

/// The table of the process's own namespace has no peers.
fn from_table(task: TaskId, inode: u64) -> Option<Socket> {
    const ACCEPTS_CONNECTIONS: &str = "00010000";
    let table = fs::read(procfs::path(task, "net/unix")).ok()?;
    let inode = inode.to_string();
    String::from_utf8_lossy(&table).lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        let is_listening = words.nth(3)? == ACCEPTS_CONNECTIONS;
        (words.nth(2)? == inode).then(|| {
            let path = Vec::from_iter(words).join(" ").into_bytes();
            Socket { path: (!path.is_empty()).then_some(path), is_listening, peer: None }
        })
    })
}
