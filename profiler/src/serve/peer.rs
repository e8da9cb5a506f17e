//! Which user of this machine is at the other end of a connection over loopback.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use axum::{extract::connect_info::Connected, serve::IncomingStream};
use nix::unistd::Uid;
use procfs::net::{tcp, tcp6};

use super::listener::Bounded;

/// The kernel's list can skip a socket while others close.
const LOOKS: usize = 3;

#[derive(Clone)]
pub struct Peer {
    theirs: SocketAddr,
    ours: Option<SocketAddr>,
    user: Arc<OnceLock<Option<Uid>>>,
}

impl Connected<IncomingStream<'_, Bounded>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Bounded>) -> Self {
        Self {
            theirs: *stream.remote_addr(),
            ours: stream.io().local_addr().ok(),
            user: Arc::default(),
        }
    }
}

impl Peer {
    /// The first call reads the list of all sockets, which takes a while on a busy server.
    pub fn user(&self) -> Option<Uid> {
        let look = || (0..LOOKS).find_map(|_| owner(self.theirs, self.ours?));
        *self.user.get_or_init(look)
    }
}

/// Who made the socket that is connected from `local` to `remote`.
fn owner(local: SocketAddr, remote: SocketAddr) -> Option<Uid> {
    // An IPv6 socket, as Java makes, can connect to an IPv4 address.
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let mut sockets = [tcp, tcp6].into_iter().flat_map(|list| list()).flatten();
    let socket = sockets.find(|socket| {
        // One that its program has closed has no inode, and may be listed as root's.
        socket.inode != 0
            && plain(socket.local_address) == plain(local)
            && plain(socket.remote_address) == plain(remote)
    });
    Some(socket?.uid.into())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_has_an_owner_only_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = listener.local_addr().unwrap();
        let client = TcpStream::connect(ours).unwrap();
        let (_served, theirs) = listener.accept().unwrap();
        let look = || (0..LOOKS).find_map(|_| owner(theirs, ours));
        assert_eq!(look(), Some(Uid::effective()));
        drop(client);
        assert_eq!(look(), None);
    }
}
