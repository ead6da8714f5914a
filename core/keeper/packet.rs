//! Sends and receives a server's packets, which are one byte with descriptors attached.

use crate::protocol::MAX_DESCRIPTORS;
use crate::sys::{self, CLOSE, RECVMSG, SENDMSG};

/// The size of a `cmsghdr`.
const HEADER_BYTES: usize = 16;

pub struct Packet {
    pub kind: u8,
    rights: Rights,
}

/// A `cmsghdr` of the type `SCM_RIGHTS`, with its descriptors.
#[repr(C)]
struct Rights {
    length: usize,
    level: i32,
    kind: i32,
    descriptors: [i32; MAX_DESCRIPTORS],
}

impl Packet {
    pub fn new(kind: u8, descriptors: &[i32]) -> Self {
        let length = HEADER_BYTES + size_of_val(descriptors);
        let mut rights = Rights { length, level: 1, kind: 1, descriptors: [0; MAX_DESCRIPTORS] };
        for (slot, descriptor) in rights.descriptors.iter_mut().zip(descriptors) {
            *slot = *descriptor;
        }
        Self { kind, rights }
    }

    /// Returns `None` at the end of the stream, and if the descriptors could not all be taken.
    pub fn receive(socket: i32) -> Option<Self> {
        const DESCRIPTORS_LOST: usize = 8;
        let mut packet = Self::new(0, &[]);
        let (length, flags) = packet.transfer(RECVMSG, socket, HEADER_BYTES + size_of::<[i32; MAX_DESCRIPTORS]>(), 0);
        if length == 1 && flags & DESCRIPTORS_LOST == 0 { Some(packet) } else { None }
    }

    /// Sends the packet if there is room for it, and closes its descriptors.
    pub fn send(mut self, socket: i32) {
        const DO_NOT_WAIT: usize = 0x40;
        self.transfer(SENDMSG, socket, self.rights.length, DO_NOT_WAIT);
        for descriptor in self.descriptors() {
            sys::int_call(CLOSE, [*descriptor]);
        }
    }

    pub fn descriptors(&self) -> &[i32] {
        let count = (self.rights.length - HEADER_BYTES) / size_of::<i32>();
        self.rights.descriptors.get(..count).unwrap_or_default()
    }

    /// Calls `sendmsg` or `recvmsg`, and returns its result and the message's flags.
    fn transfer(&mut self, call: usize, socket: i32, rights_bytes: usize, flags: usize) -> (isize, usize) {
        let data = [&raw mut self.kind as usize, 1];
        let mut message = [0, 0, data.as_ptr() as usize, 1, &raw mut self.rights as usize, rights_bytes, 0];
        // SAFETY: on a little-endian machine, `message` has the layout of a msghdr and `data` that of an iovec.
        let result = unsafe { sys::call(call, [socket as usize, message.as_mut_ptr() as usize, flags]) };
        (result, message[6])
    }
}
