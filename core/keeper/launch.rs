//! Starts the command as the keeper's child.

use crate::protocol::{CONTROL, FIRST_UNUSED, FOLDER, HAS_FOLDER, Options, RULESET, TERMINAL, VARIABLE_PREFIX};
use crate::sys::{self, CLOSE, CLOSE_RANGE, EXECVE, FCHDIR, FCNTL, IOCTL, SETSID};
use crate::{confine, require, tree};

pub struct Command {
    /// The keeper's own name, the path, and then the command's arguments.
    arguments: &'static [*mut u8],
    environment: *mut *mut u8,
    pub page_bytes: u64,
}

impl Command {
    /// # Safety
    /// `stack` is the stack pointer that the kernel started the process with.
    pub unsafe fn from_stack(stack: *mut usize) -> Self {
        const PAGE_SIZE: usize = 6;
        close_the_hosts_descriptors();
        // SAFETY: the kernel put there the count, the arguments, a null, the variables, a null, and
        // pairs of facts that include the page size.
        unsafe {
            let arguments = stack.add(1).cast::<*mut u8>();
            let environment = arguments.add(*stack + 1);
            hide(core::slice::from_raw_parts_mut(arguments.add(1), *stack - 1));
            let (mut next, mut kept) = (environment, environment);
            while !(*next).is_null() {
                if **next == VARIABLE_PREFIX {
                    *kept = (*next).add(1);
                    kept = kept.add(1);
                }
                next = next.add(1);
            }
            *kept = core::ptr::null_mut();
            let mut fact = next.add(1).cast::<[usize; 2]>();
            while (*fact)[0] != PAGE_SIZE {
                fact = fact.add(1);
            }
            Self {
                arguments: core::slice::from_raw_parts(arguments, *stack),
                environment,
                page_bytes: (*fact)[1] as u64,
            }
        }
    }

    /// Returns the child's id, once it has become the command or failed to.
    pub fn launch(self, options: &Options) -> i32 {
        extern "C" fn in_child((command, options): &(&Command, &Options)) -> ! {
            command.become_command(options)
        }
        let child = require(sys::vfork(in_child, &(&self, options)));
        // The output pipes close when the command's own processes are done with them.
        for descriptor in [0, 1, 2, FOLDER, RULESET] {
            sys::plain(CLOSE, [descriptor]);
        }
        child
    }

    fn become_command(&self, options: &Options) -> ! {
        const SET_FLAGS: i32 = 2;
        const CLOSE_ON_EXEC: i32 = 1;
        const TAKE_TERMINAL: i32 = 0x540E;
        // A session of its own, so that `kill 0` and Ctrl-C stop short of the keeper.
        require(sys::plain(SETSID, []));
        if options.flags & TERMINAL != 0 {
            require(sys::plain(IOCTL, [0, TAKE_TERMINAL, 0]));
        }
        if options.flags & HAS_FOLDER != 0 {
            require(sys::plain(FCHDIR, [FOLDER]));
        }
        for descriptor in CONTROL..FIRST_UNUSED {
            sys::plain(FCNTL, [descriptor, SET_FLAGS, CLOSE_ON_EXEC]);
        }
        confine::apply(options);
        sys::set_blocked_signals(0);
        if let [_, path, arguments @ ..] = self.arguments {
            // SAFETY: these are the kernel's own null-terminated strings and lists.
            require(unsafe {
                sys::call(EXECVE, [*path as usize, arguments.as_ptr() as usize, self.environment as usize])
            });
        }
        sys::exit(127)
    }
}

/// Moves the arguments to where `pgrep -f` and `pkill -f` do not look, before the command can run those.
///
/// # Safety
/// Each argument is this process's own memory up to its NUL.
unsafe fn hide(arguments: &mut [*mut u8]) {
    // SAFETY: the caller vouches for the arguments, and the new memory has room for each with its NUL.
    // Volatile access keeps the loops from becoming calls to the C library.
    unsafe {
        let length = |argument: *mut u8| (0..).take_while(|at| argument.add(*at).read_volatile() != 0).count();
        let address = sys::allocate(arguments.iter().map(|argument| length(*argument) + 1).sum());
        require(address.min(0));
        let mut copy = address as *mut u8;
        for argument in arguments {
            let length = length(*argument);
            for at in 0..length {
                copy.add(at).write_volatile(argument.add(at).read_volatile());
                argument.add(at).write_volatile(b' ');
            }
            *argument = copy;
            // New memory is zeroed, so the NUL is there already.
            copy = copy.add(length + 1);
        }
    }
}

/// A host may leave descriptors open across exec. None of them is the command's business.
fn close_the_hosts_descriptors() {
    if sys::plain(CLOSE_RANGE, [FIRST_UNUSED, i32::MAX, 0]) < 0 {
        let listing = sys::open(-1, b"/proc/self/fd\0");
        tree::each_number(listing, |descriptor| {
            if descriptor >= FIRST_UNUSED && descriptor != listing {
                sys::plain(CLOSE, [descriptor]);
            }
        });
        sys::plain(CLOSE, [listing]);
    }
}
