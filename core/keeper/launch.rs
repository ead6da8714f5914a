//! Starts the command as the keeper's child.

use crate::protocol::{
    CGROUPS, COMMAND, CONTROL, FIRST_UNUSED, FOLDER, HAS_FOLDER, HAS_REQUESTS, Options, REQUESTS, RULESET, TERMINAL,
};
use crate::sys::{self, CHDIR, CLOSE, CLOSE_RANGE, EXECVE, FCHDIR, FCNTL, IOCTL, LSEEK, SETSID};
use crate::{check, confine, server, tree};

/// The command to run, as the file [`COMMAND`] describes it.
pub struct Command {
    pub options: &'static Options,
    /// The address of the folder's path, which may be empty.
    folder: *const u8,
    /// The addresses of the program's path and its arguments, a null, those of its variables, and a null.
    strings: *const *const u8,
}

impl Command {
    pub fn load() -> Self {
        const FROM_END: i32 = 2;
        let length = check(sys::int_call(LSEEK, [COMMAND, 0, FROM_END])) as usize;
        let file = sys::map(COMMAND, length);
        check(file.min(0));
        // SAFETY: the library has written the file as `protocol` describes it, and the new memory has room for the
        // address of each string and for two nulls. Volatile reads keep the loop from becoming a call to `strlen`.
        unsafe {
            let options = &*(file as *const Options);
            let count = (options.words + options.variables) as usize;
            let memory = sys::allocate((count + 2) * size_of::<usize>());
            check(memory.min(0));
            let strings = memory as *mut *const u8;

            let folder = (file as *const u8).add(size_of::<Options>());
            let mut next = folder;
            for index in 0..count {
                while next.read_volatile() != 0 {
                    next = next.add(1);
                }
                next = next.add(1);
                // New memory is zeroed, so the slot that is skipped holds the null after the arguments.
                let is_variable = index >= options.words as usize;
                *strings.add(index + usize::from(is_variable)) = next;
            }
            Self { options, folder, strings }
        }
    }

    /// Starts the command in a child. Returns the child's id, once it has run the command or failed to.
    pub fn launch(&self) -> i32 {
        extern "C" fn in_child(command: &Command) -> ! {
            command.exec()
        }
        let child = if self.options.flags & HAS_REQUESTS == 0 { sys::vfork(in_child, self) } else { self.serve() };
        let child = check(child);
        // The keeper closes its copies, so that the output pipes end once the command's processes have closed theirs.
        for descriptor in [0, 1, 2, COMMAND, CGROUPS[0], CGROUPS[1], FOLDER, RULESET, REQUESTS] {
            sys::int_call(CLOSE, [descriptor]);
        }
        child
    }

    /// Starts a server in a child, under the restrictions that all its commands are to have.
    fn serve(&self) -> isize {
        let child = sys::fork();
        if child == 0 {
            confine::apply(self.options);
            server::run(self.options);
        }
        child
    }

    fn exec(&self) -> ! {
        const SET_FLAGS: i32 = 2;
        const CLOSE_ON_EXEC: i32 = 1;
        const TAKE_TERMINAL: i32 = 0x540E;
        let options = self.options;
        // The command gets a session of its own, so that `kill 0` and Ctrl-C do not reach the keeper.
        check(sys::int_call(SETSID, []));
        if options.flags & TERMINAL != 0 {
            check(sys::int_call(IOCTL, [0, TAKE_TERMINAL, 0]));
        }
        self.enter_folder();
        for cgroup in CGROUPS.iter().take(options.cgroups as usize) {
            check(sys::write(*cgroup, b"0"));
        }
        for descriptor in CONTROL..FIRST_UNUSED {
            sys::int_call(FCNTL, [descriptor, SET_FLAGS, CLOSE_ON_EXEC]);
        }
        confine::apply(options);
        sys::set_blocked_signals(0);
        // SAFETY: `load` has made two lists of strings that each end in a null, the first with the path at its head.
        check(unsafe {
            let arguments = self.strings.add(1);
            let variables = self.strings.add(options.words as usize + 1);
            sys::call(EXECVE, [*self.strings as usize, arguments as usize, variables as usize])
        });
        sys::exit(127)
    }

    fn enter_folder(&self) {
        if self.options.flags & HAS_FOLDER != 0 {
            check(sys::int_call(FCHDIR, [FOLDER]));
        }
        // SAFETY: the path ends in a NUL.
        unsafe {
            if *self.folder != 0 {
                check(sys::call(CHDIR, [self.folder as usize]));
            }
        }
    }
}

/// Closes the descriptors that the keeper's parent has left open, which the command must not get.
pub fn close_inherited_descriptors() {
    if sys::int_call(CLOSE_RANGE, [FIRST_UNUSED, i32::MAX, 0]) < 0 {
        // Kernels before 5.9 have no `close_range`.
        let listing = sys::open(-1, b"/proc/self/fd\0");
        tree::for_each_numbered_entry(listing, |descriptor| {
            if descriptor >= FIRST_UNUSED && descriptor != listing {
                sys::int_call(CLOSE, [descriptor]);
            }
        });
        sys::int_call(CLOSE, [listing]);
    }
}
