//! The server: the process that stays in a kept sandbox, and forks a keeper for each command.
//!
//! Its commands inherit its namespaces and restrictions, so they share them and nothing is set up again. They can also
//! signal their keepers. A command whose keeper is killed or stopped would have no limits, so the server ends it.

use crate::confine::LISTENER;
use crate::packet::Packet;
use crate::protocol::{
    CONTROL, FAILED, FILTER_ASKS, FIRST_UNUSED, LAUNCH, Options, READY, REQUESTS, SOCKET_V4, SOCKET_V6,
};
use crate::sys::{self, CLOSE, DUP3, KILL, SOCKET};
use crate::tree::Tree;
use crate::{NONE, SIGKILL, become_subreaper, check, keep, report_to, watch_child_exits};

/// The most commands that one sandbox runs at once.
const MAX_KEEPERS: usize = 4096;
/// How often to look for the processes of a keeper that has died, until there are none.
const STRAY_INTERVAL_MILLISECONDS: i64 = 2;

#[derive(Clone, Copy)]
struct Keeper {
    /// This is 0 once the keeper has died and left its processes behind.
    id: i32,
    /// A copy of its control socket. The library takes that socket's end to mean that no process is left.
    control: i32,
}

struct Server {
    keepers: &'static mut [Keeper],
    /// How many of `keepers` are in use.
    count: usize,
}

/// Serves until the library has closed its end and the last command is gone.
pub fn run(options: &Options) -> ! {
    become_subreaper();
    // The numbers that a keeper's descriptors must have are kept filled, so that no new descriptor lands on one.
    for number in 0..REQUESTS {
        check(sys::int_call(DUP3, [REQUESTS, number, 0]));
    }
    let child_exits = watch_child_exits();
    let memory = sys::allocate(size_of::<[Keeper; MAX_KEEPERS]>());
    check(memory.min(0));
    // SAFETY: the memory is new, has room for that many, and is zeroed, which is a valid `Keeper`.
    let keepers = unsafe { core::slice::from_raw_parts_mut(memory as *mut Keeper, MAX_KEEPERS) };
    let mut server = Server { keepers, count: 0 };

    let mounts = check(sys::open(-1, b"/proc/self/mountinfo\0") as isize);
    let descriptors: &[i32] = if options.flags & FILTER_ASKS == 0 { &[mounts] } else { &[mounts, LISTENER] };
    Packet::new(READY, descriptors).send(REQUESTS);

    let mut requests = REQUESTS;
    while requests != NONE || server.count > 0 {
        let timeout = if server.has_strays() { Some(STRAY_INTERVAL_MILLISECONDS) } else { None };
        let [child_exited, has_request] = sys::poll([child_exits, requests], timeout);
        if child_exited {
            sys::read(child_exits, &mut [0; 128]);
            server.reap();
        }
        if server.has_strays() {
            server.kill_strays();
        }
        if has_request {
            match Packet::receive(REQUESTS) {
                Some(packet) if packet.kind == LAUNCH => server.launch(packet.descriptors()),
                Some(packet) => send_socket(&packet),
                None => requests = stop_taking_requests(),
            }
        }
    }
    sys::exit(0)
}

/// Closes every copy of the socket, which tells the library that this sandbox starts no more commands.
fn stop_taking_requests() -> i32 {
    for number in 0..FIRST_UNUSED {
        sys::int_call(CLOSE, [number]);
    }
    NONE
}

fn send_socket(request: &Packet) {
    const IPV4: i32 = 2;
    const IPV6: i32 = 10;
    const STREAM: i32 = 1;
    let [reply] = *request.descriptors() else { return };
    let family = match request.kind {
        SOCKET_V4 => IPV4,
        SOCKET_V6 => IPV6,
        _ => return,
    };
    let socket = sys::int_call(SOCKET, [family, STREAM, 0]) as i32;
    if socket >= 0 {
        Packet::new(request.kind, &[socket]).send(reply);
    }
    sys::int_call(CLOSE, [reply]);
}

impl Server {
    fn launch(&mut self, descriptors: &[i32]) {
        const TRY_AGAIN: isize = -11;
        let Some(&control) = descriptors.get(CONTROL as usize) else { return };
        let id = if self.count < MAX_KEEPERS { sys::fork() } else { TRY_AGAIN };
        if id == 0 {
            stop_taking_requests();
            for number in 0..FIRST_UNUSED {
                // The numbers that are not in use are filled too, since the keeper closes them later.
                let descriptor = descriptors.get(number as usize).unwrap_or(&control);
                sys::int_call(DUP3, [*descriptor, number, 0]);
            }
            keep();
        }
        for descriptor in descriptors.iter().filter(|descriptor| **descriptor != control) {
            sys::int_call(CLOSE, [*descriptor]);
        }
        if id < 0 {
            report_to(control, FAILED, -id as i32);
            sys::int_call(CLOSE, [control]);
            return;
        }
        self.keepers[self.count] = Keeper { id: id as i32, control };
        self.count += 1;
    }

    fn reap(&mut self) {
        while let Ok(Some((id, status))) = sys::wait(true) {
            if status.is_stopped() {
                sys::int_call(KILL, [id, SIGKILL]);
                continue;
            }
            let Some(index) = self.keepers[..self.count].iter().position(|keeper| keeper.id == id) else { continue };
            if status.exit_code() == 0 {
                self.remove(index);
            } else {
                self.keepers[index].id = 0;
            }
        }
    }

    fn has_strays(&self) -> bool {
        self.keepers[..self.count].iter().any(|keeper| keeper.id == 0)
    }

    /// Kills every process that has no keeper above it. Once there is none, it lets go of the keepers that have died.
    fn kill_strays(&mut self) {
        let keepers = &self.keepers[..self.count];
        let is_stray = |branch: i32| keepers.iter().all(|keeper| keeper.id != branch);
        if Tree::open().signal_branches(SIGKILL, &is_stray) > 0 {
            return;
        }
        while let Some(index) = self.keepers[..self.count].iter().position(|keeper| keeper.id == 0) {
            self.remove(index);
        }
    }

    fn remove(&mut self, index: usize) {
        sys::int_call(CLOSE, [self.keepers[index].control]);
        self.count -= 1;
        self.keepers[index] = self.keepers[self.count];
    }
}
