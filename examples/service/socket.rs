//! Sockets that fail once their turn's deadline has passed. Axum alone waits for ever on a head or a write.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep_until};

use super::turn::{Limits, Turn};

/// Time past the deadline, to send the response that says so.
const GRACE: Duration = Duration::from_millis(500);

pub struct TimedListener {
    pub listener: TcpListener,
    pub limits: Limits,
}

impl Listener for TimedListener {
    type Io = TimedSocket;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TimedSocket, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.listener).await;
        let turn = Turn::new(self.limits.clone());
        (TimedSocket { stream, alarm: Box::pin(sleep_until(turn.deadline() + GRACE)), turn }, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Connected<IncomingStream<'_, TimedListener>> for Turn {
    fn connect_info(incoming: IncomingStream<'_, TimedListener>) -> Self {
        incoming.io().turn.clone()
    }
}

pub struct TimedSocket {
    stream: TcpStream,
    turn: Turn,
    alarm: Pin<Box<Sleep>>,
}

impl TimedSocket {
    /// The stream while there is time. It also has the task woken when there is none left.
    fn in_time(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        let end = self.turn.deadline() + GRACE;
        if self.alarm.deadline() != end {
            self.alarm.as_mut().reset(end);
        }
        if self.alarm.as_mut().poll(context).is_pending() {
            return Ok(Pin::new(&mut self.stream));
        }
        if self.turn.is_sending() {
            // After a plain close the kernel would keep what is unsent, and go on offering it.
            self.stream.set_zero_linger()?;
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.in_time(context)?.poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.turn.begin();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.in_time(context)?.poll_write_vectored(context, slices)
    }

    // Otherwise each response would be copied into one buffer, which an idle connection keeps.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.turn.flushed();
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
