//! Small questions and requests about the process and the machine that the library runs in.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::stdio::{dup2_stdout, stderr, stdout};

/// The variable that names the folder for temporary files, and where they go if it is not set.
pub(crate) const TEMP_VARIABLE: &str = "TMPDIR";
pub(crate) const DEFAULT_TEMP_FOLDER: &str = "/tmp";

/// Whether the process or the system is out of descriptors. That is temporary, and not the fault of any file.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Has C's `exit` call `handler`. The exiting thread's thread-local storage is gone by then.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function, and it is valid for as long as this library is loaded.
    unsafe { libc::atexit(handler) };
}

/// Identifies the calling thread, and is never 0. Unlike `std::thread::current`, it works in an exit handler.
pub(crate) fn thread_id() -> usize {
    // SAFETY: the call takes no argument, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

#[cfg(feature = "temporal")]
pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The width of the terminal that standard output leads to, if it leads to one that knows its width.
#[cfg(feature = "cli")]
pub(crate) fn terminal_columns() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    if size.ws_col == 0 { None } else { Some(size.ws_col.into()) }
}

/// Frees a listening socket's port, even if a child that has only just been forked still has the socket.
#[cfg(feature = "mcp")]
pub(crate) fn stop_listening(listener: &tokio::net::TcpListener) {
    let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
}

/// Sends whatever the process writes to standard output to standard error instead, until it is restored.
#[derive(Debug)]
pub struct StdoutRedirect {
    original: OwnedFd,
}

impl StdoutRedirect {
    /// Starts to redirect.
    pub fn new() -> io::Result<Self> {
        let original = stdout().try_clone_to_owned()?;
        dup2_stdout(stderr())?;
        Ok(Self { original })
    }

    /// Points standard output at where it led before.
    pub fn restore(&self) -> io::Result<()> {
        Ok(dup2_stdout(&self.original)?)
    }
}

/// Listens on a new Unix socket at `path`, until the result is dropped.
#[cfg(feature = "cli")]
pub(crate) fn listen_on_socket(path: &std::path::Path) -> io::Result<impl Send + use<>> {
    std::os::unix::net::UnixListener::bind(path)
}

#[cfg(feature = "cli")]
pub(crate) fn connect_to_socket(path: &std::path::Path) -> io::Result<()> {
    std::os::unix::net::UnixStream::connect(path).map(drop)
}
