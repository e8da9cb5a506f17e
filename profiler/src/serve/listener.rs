//! A listener whose clients, however slow, can neither use up descriptors nor shut others out.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
};

use axum::serve::Listener;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

/// One more closes the oldest.
const MOST_CONNECTIONS: usize = 64;

pub struct Bounded {
    socket: TcpListener,
    /// Oldest first. Dropping one ends its connection.
    leases: VecDeque<oneshot::Sender<()>>,
}

pub struct Connection {
    stream: TcpStream,
    lease: oneshot::Receiver<()>,
}

impl Bounded {
    pub fn new(socket: TcpListener) -> Self {
        Self {
            socket,
            leases: VecDeque::new(),
        }
    }
}

impl Listener for Bounded {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        // Lets a connection that lost its lease close before the next one is taken.
        tokio::task::yield_now().await;
        let (stream, peer) = Listener::accept(&mut self.socket).await;
        self.leases.retain(|lease| !lease.is_closed());
        if self.leases.len() == MOST_CONNECTIONS {
            self.leases.pop_front();
        }
        let (grant, lease) = oneshot::channel();
        self.leases.push_back(grant);
        (Connection { stream, lease }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl Connection {
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.stream.local_addr()
    }

    /// Fails once the lease is gone, and has the task woken when it goes.
    fn stream(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        if self.lease.is_terminated() || Pin::new(&mut self.lease).poll(context).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_shutdown(context)
    }
}
