//! Starts the command as the keeper's child.

use crate::protocol::{CONTROL, FIRST_UNUSED, FOLDER, HAS_FOLDER, Options, RULESET, TERMINAL, VARIABLE_PREFIX};
use crate::sys::{self, CLOSE, CLOSE_RANGE, EXECVE, FCHDIR, FCNTL, IOCTL, SETSID};
use crate::{check, confine, tree};

/// The command to run, as the keeper's own arguments and environment describe it.
pub struct Command {
    /// The keeper's own name, the path, and then the command's arguments.
    arguments: &'static [*mut u8],
    environment: *mut *mut u8,
    pub page_bytes: u64,
}

impl Command {
    /// Reads the command from the keeper's stack, and takes the prefix off each of its variables.
    ///
    /// # Safety
    /// `stack` is the stack pointer that the kernel started the process with.
    pub unsafe fn from_stack(stack: *mut usize) -> Self {
        const PAGE_SIZE: usize = 6;
        // SAFETY: the kernel put there the count, the arguments, a null, the variables, a null, and
        // the auxiliary vector, whose pairs of key and value include the page size.
        unsafe {
            let arguments = stack.add(1).cast::<*mut u8>();
            let environment = arguments.add(*stack + 1);
            hide_arguments(core::slice::from_raw_parts_mut(arguments.add(1), *stack - 1));
            let (mut next, mut kept) = (environment, environment);
            while !(*next).is_null() {
                if **next == VARIABLE_PREFIX {
                    *kept = (*next).add(1);
                    kept = kept.add(1);
                }
                next = next.add(1);
            }
            *kept = core::ptr::null_mut();
            let mut pair = next.add(1).cast::<[usize; 2]>();
            while (*pair)[0] != PAGE_SIZE {
                pair = pair.add(1);
            }
            Self {
                arguments: core::slice::from_raw_parts(arguments, *stack),
                environment,
                page_bytes: (*pair)[1] as u64,
            }
        }
    }

    /// Starts the command in a child. Returns the child's id, once it has run the command or failed to.
    pub fn launch(self, options: &Options) -> i32 {
        extern "C" fn in_child((command, options): &(&Command, &Options)) -> ! {
            command.exec(options)
        }
        let child = check(sys::vfork(in_child, &(&self, options)));
        // The keeper closes its copies, so that the output pipes end once the command's processes have closed theirs.
        for descriptor in [0, 1, 2, FOLDER, RULESET] {
            sys::int_call(CLOSE, [descriptor]);
        }
        child
    }

    fn exec(&self, options: &Options) -> ! {
        const SET_FLAGS: i32 = 2;
        const CLOSE_ON_EXEC: i32 = 1;
        const TAKE_TERMINAL: i32 = 0x540E;
        // The command gets a session of its own, so that `kill 0` and Ctrl-C do not reach the keeper.
        check(sys::int_call(SETSID, []));
        if options.flags & TERMINAL != 0 {
            check(sys::int_call(IOCTL, [0, TAKE_TERMINAL, 0]));
        }
        if options.flags & HAS_FOLDER != 0 {
            check(sys::int_call(FCHDIR, [FOLDER]));
        }
        for descriptor in CONTROL..FIRST_UNUSED {
            sys::int_call(FCNTL, [descriptor, SET_FLAGS, CLOSE_ON_EXEC]);
        }
        confine::apply(options);
        sys::set_blocked_signals(0);
        if let [_, path, arguments @ ..] = self.arguments {
            // SAFETY: these are the kernel's own null-terminated strings and lists.
            check(unsafe {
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
unsafe fn hide_arguments(arguments: &mut [*mut u8]) {
    // SAFETY: the caller vouches for the arguments, and the new memory has room for each with its NUL.
    // Volatile access keeps the loops from becoming calls to the C library.
    unsafe {
        let length = |argument: *mut u8| (0..).take_while(|at| argument.add(*at).read_volatile() != 0).count();
        let address = sys::allocate(arguments.iter().map(|argument| length(*argument) + 1).sum());
        check(address.min(0));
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

/// Closes the descriptors that the host has left open across exec, which the command must not get.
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
