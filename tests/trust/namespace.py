"""Runs a command as on another machine. It must be started in new mount and network namespaces, as their root.

    namespace.py FOLDER COMMAND...

That machine has two more addresses with names for them, no cgroups, and a kernel without Landlock.
"""

import ctypes
import errno
import os
import struct
import subprocess
import sys
from pathlib import Path

PUBLIC = "203.0.113.7"
PRIVATE = "10.0.0.5"
HOSTS = f"127.0.0.1 localhost\n{PUBLIC} packages.example.test other.example.test\n{PRIVATE} inner.example.test\n"


def remove_landlock():
    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    create_ruleset, fail, allow = 444, 0x50000 | errno.ENOSYS, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, create_ruleset), (answer, 0, 0, fail), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, by_filter = 22, 2
    assert ctypes.CDLL(None).prctl(set_seccomp, by_filter, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


if __name__ == "__main__":
    _, folder, *command = sys.argv
    assert os.readlink("/proc/self/ns/net") != os.environ["OUTER_NETWORK"]
    hosts = Path(folder, "hosts")
    hosts.write_text(HOSTS)
    for line in [
        ["ip", "link", "set", "lo", "up"],
        *(["ip", "address", "add", address, "dev", "lo"] for address in (PUBLIC, PRIVATE)),
        ["mount", "--bind", hosts, "/etc/hosts"],
        ["mount", "-t", "tmpfs", "-o", "ro", "none", "/sys/fs/cgroup"],
    ]:
        subprocess.run(line, check=True)
    remove_landlock()
    os.execv(command[0], command)
