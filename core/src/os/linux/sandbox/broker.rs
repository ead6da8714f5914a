//! Closes the Unix sockets outside a sandbox, on kernels whose Landlock cannot.
//!
//! A seccomp filter holds each `connect`, and a thread here makes the connection in the command's place. It works on
//! copies of the socket and the address, because the command could change either after a check.
//!
//! Nothing says who listens on a socket, so one counts as the caller's own if it lies where commands may write.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstatvfs, openat2};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{AddressFamily, SocketAddrUnix, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::os::sandbox::{Network, Policy};
use crate::os::spawn_thread;

/// Each connection that blocks takes a thread.
const MAX_WAITING: usize = 64;
const MAX_ADDRESS_BYTES: u64 = size_of::<libc::sockaddr_storage>() as u64;

struct Broker {
    listener: OwnedFd,
    listed: Vec<PathBuf>,
    /// Abstract names belong to a network, so on the sandbox's own they are all the caller's.
    has_own_network: bool,
}

/// One held call.
struct Request {
    id: u64,
    /// The calling thread's folder in /proc.
    thread: PathBuf,
    socket: OwnedFd,
    address: Vec<u8>,
}

/// Whether the kernel has what this needs, which came with Linux 5.8.
pub(super) fn is_supported() -> bool {
    // `faccessat2` came with the same version as the listener's hang-up, which cannot be tried so easily.
    // SAFETY: the call fails at the null path, and writes nothing.
    unsafe { libc::syscall(libc::SYS_faccessat2, -1, 0usize, 0, 0) };
    io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}

/// Answers the calls that come through `listener`, until no process of the sandbox is left.
pub(super) fn start(listener: OwnedFd, policy: &Policy) -> io::Result<()> {
    let listed = policy.sockets.clone().unwrap_or_default();
    let broker = Arc::new(Broker { listener, listed, has_own_network: policy.network != Network::On });
    spawn_thread("toolhaft-sockets", move || broker.serve())
}

impl Broker {
    fn serve(self: Arc<Self>) {
        loop {
            let mut watched = [PollFd::new(&self.listener, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut watched, None)).is_err() || !watched[0].revents().contains(PollFlags::IN) {
                return;
            }
            // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // The caller may have been killed meanwhile.
            if !self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                continue;
            }
            match read_request(&call) {
                Ok(request) => self.dispatch(request),
                Err(error) => self.answer(call.id, Err(error)),
            }
        }
    }

    fn dispatch(self: &Arc<Self>, request: Request) {
        let id = request.id;
        if rustix::fs::fcntl_getfl(&request.socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK)) {
            return self.answer(id, self.connect(&request));
        }
        if Arc::strong_count(self) > MAX_WAITING {
            return self.answer(id, Err(Errno::AGAIN.into()));
        }
        let broker = self.clone();
        if let Err(error) = spawn_thread("toolhaft-sockets", move || broker.answer(id, broker.connect(&request))) {
            self.answer(id, Err(error));
        }
    }

    fn connect(&self, request: &Request) -> io::Result<()> {
        // If the caller has died, its id may have been another process's by the time that it was read.
        let mut id = request.id;
        if !self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) {
            return Err(Errno::SRCH.into());
        }
        if sockopt::socket_domain(&request.socket)? != AddressFamily::UNIX {
            return connect_as_asked(request);
        }
        let name = request.address.get(size_of::<libc::sa_family_t>()..).unwrap_or_default();
        match name.split(|byte| *byte == 0).next() {
            Some(path) if !path.is_empty() => self.connect_to_file(request, Path::new(OsStr::from_bytes(path))),
            _ if self.has_own_network => connect_as_asked(request),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    fn connect_to_file(&self, request: &Request, path: &Path) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(request.thread.join("root"), flags, Mode::empty())?;
        let path = fs::read_link(request.thread.join("cwd"))?.join(path);
        let file = openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?;

        let opened = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let is_own = !fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        if !is_own && !self.is_listed(&file, &fs::read_link(&opened)?) {
            return Err(Errno::ACCESS.into());
        }
        Ok(rustix::net::connect(&request.socket, &SocketAddrUnix::new(opened)?)?)
    }

    /// A command can give a file another path with mounts of its own, so the host must find the same file at `path`.
    fn is_listed(&self, file: &OwnedFd, path: &Path) -> bool {
        let identity = |status: rustix::fs::Stat| (status.st_dev, status.st_ino);
        let found =
            openat2(rustix::fs::CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let found = found.and_then(rustix::fs::fstat).map(identity);
        self.listed.iter().any(|listed| path.starts_with(listed))
            && found.is_ok()
            && found == rustix::fs::fstat(file).map(identity)
    }

    fn answer(&self, id: u64, result: io::Result<()>) {
        let error = result.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EACCES));
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut libc::seccomp_notif_resp { id, val: 0, error, flags: 0 });
    }

    /// Makes one of the listener's `ioctl`s, and returns whether it succeeded.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> bool {
        // SAFETY: each caller passes the type that its request takes.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_mut(argument)) == 0 }
    }
}

/// Copies the socket and the address out of the process that made `call`.
fn read_request(call: &libc::seccomp_notif) -> io::Result<Request> {
    let [descriptor, pointer, length, ..] = call.data.args;
    let length = length as u32 as u64;
    if length > MAX_ADDRESS_BYTES {
        return Err(Errno::INVAL.into());
    }
    let thread = PathBuf::from(format!("/proc/{}", call.pid));
    let mut address = vec![0; length as usize];
    File::open(thread.join("mem"))?.read_exact_at(&mut address, pointer)?;

    let status = String::from_utf8_lossy(&fs::read(thread.join("status"))?).into_owned();
    let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    let process = pidfd_open(process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    let socket = pidfd_getfd(process.as_fd(), descriptor as i32, PidfdGetfdFlags::empty())?;
    Ok(Request { id: call.id, thread, socket, address })
}

fn connect_as_asked(Request { socket, address, .. }: &Request) -> io::Result<()> {
    // SAFETY: the address and length are a slice's, which the kernel only copies.
    let result = unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
