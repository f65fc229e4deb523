//! The thread on which a site or a relay talks.

use std::io;
use std::net::SocketAddr;
use std::thread::JoinHandle;

use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

/// Dropping it ends the thread, and all its tasks.
pub(super) struct Talker(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Talker {
    /// `begin` spawns the tasks. It gets the listener, with its address.
    pub(super) fn start(
        listener: Option<std::net::TcpListener>,
        begin: impl FnOnce(&Runtime, Option<(TcpListener, SocketAddr)>),
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let adopt = |listener: std::net::TcpListener| {
            let (_within, address) = (runtime.enter(), listener.local_addr()?);
            listener.set_nonblocking(true)?;
            io::Result::Ok((TcpListener::from_std(listener)?, address))
        };
        begin(&runtime, listener.map(adopt).transpose()?);
        let (sender, dropped) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            drop(runtime.block_on(dropped));
            // A name that is still being looked up is not waited for.
            runtime.shutdown_background();
        })?;
        Ok(Self(Some((sender, thread))))
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}
