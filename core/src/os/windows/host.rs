//! Small questions and requests about the process and the machine that the library runs in.

use std::io;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{ERROR_NO_SYSTEM_RESOURCES, ERROR_TOO_MANY_OPEN_FILES, HANDLE};
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

use super::{check, has_code};

/// The variable that names the folder for temporary files, and where they go if it is not set.
pub(crate) const TEMP_VARIABLE: &str = "TEMP";
pub(crate) const DEFAULT_TEMP_FOLDER: &str = r"C:\Windows\Temp";

/// Whether the process or the system is out of handles. That is temporary, and not the fault of any file.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    has_code(error, &[ERROR_TOO_MANY_OPEN_FILES, ERROR_NO_SYSTEM_RESOURCES])
}

/// Has C's `exit` call `handler`, if this library is part of the program itself. Only the first handler counts.
///
/// A DLL's exit handlers run after Windows has killed every other thread, so one that waited for a thread would hang.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    static HANDLER: OnceLock<extern "C" fn()> = OnceLock::new();
    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    extern "C" fn unless_too_late() {
        if RtlDllShutdownInProgress() == 0
            && let Some(handler) = HANDLER.get()
        {
            handler();
        }
    }
    if HANDLER.set(handler).is_ok() {
        atexit(unless_too_late);
    }
}

/// Identifies the calling thread, and is never 0. Unlike `std::thread::current`, it works in an exit handler.
pub(crate) fn thread_id() -> usize {
    // SAFETY: the call takes no argument, and cannot fail.
    unsafe { GetCurrentThreadId() as usize }
}

#[cfg(feature = "temporal")]
pub(crate) fn host_name() -> String {
    use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};
    let mut name = [0; 256];
    let mut length = name.len() as u32;
    // SAFETY: the length is the buffer's. After a failure the name stays empty.
    unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut length) };
    super::from_wide(&name).to_string_lossy().into_owned()
}

/// The width of the console that standard output leads to, if it leads to one.
#[cfg(feature = "cli")]
pub(crate) fn terminal_columns() -> Option<usize> {
    use windows_sys::Win32::System::Console::{CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo};
    let mut screen = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: the call fails for a handle that is not a console's.
    check(unsafe { GetConsoleScreenBufferInfo(GetStdHandle(STD_OUTPUT_HANDLE), &mut screen) }).ok()?;
    usize::try_from(screen.srWindow.Right - screen.srWindow.Left + 1).ok()
}

/// Does nothing, since no child inherits a socket.
#[cfg(feature = "mcp")]
pub(crate) fn stop_listening(_listener: &tokio::net::TcpListener) {}

/// Sends whatever the process writes to standard output to standard error instead, until it is restored.
///
/// On Windows that leaves out a C runtime's descriptor 1, since each runtime in the process has a table of its own.
#[derive(Debug)]
pub struct StdoutRedirect {
    original: usize,
}

impl StdoutRedirect {
    /// Starts to redirect.
    pub fn new() -> io::Result<Self> {
        // SAFETY: these calls read and write the process's table of standard handles, and close none.
        unsafe {
            let original = GetStdHandle(STD_OUTPUT_HANDLE) as usize;
            check(SetStdHandle(STD_OUTPUT_HANDLE, GetStdHandle(STD_ERROR_HANDLE)))?;
            Ok(Self { original })
        }
    }

    /// Points standard output at where it led before.
    pub fn restore(&self) -> io::Result<()> {
        // SAFETY: the handle was standard output, and we have not closed it.
        check(unsafe { SetStdHandle(STD_OUTPUT_HANDLE, self.original as HANDLE) })
    }
}

/// Only a sandbox's probes use Unix sockets, and Windows has no sandbox.
#[cfg(feature = "cli")]
pub(crate) fn listen_on_socket(_path: &std::path::Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(feature = "cli")]
pub(crate) fn connect_to_socket(_path: &std::path::Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
