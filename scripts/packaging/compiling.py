"""Compiles the program, the C libraries, the Node addon and the wheel for one target.

Cargo and maturin get the same variables, so that each dependency is compiled once for all four.
"""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import notices
import zopfli
from project import PACKAGES, REPOSITORY, ReleaseError, output_of, run
from targets import GLIBC, MACOS, Target

PROFILE = os.environ.get("PROFILE", "dist")
# This is apart from other builds, because a linker of its own makes cargo compile everything again.
BUILD_FOLDER = REPOSITORY / "target/release-build"


def check_can_build(target: Target) -> None:
    if target.os == "darwin" and sys.platform != "darwin":
        raise ReleaseError(f"{target.triple} can be built only on a Mac, since it links to Apple's SDK.")
    if target.os == "win32" and not shutil.which("x86_64-w64-mingw32-gcc"):
        raise ReleaseError(f"{target.triple} needs MinGW. On Debian: apt-get install gcc-mingw-w64-x86-64")


def compile_all(target: Target) -> Path:
    """Writes the wheel to the packages' folder, and returns the folder that holds the rest."""
    run("scripts/add-target", target.triple)
    variables = _variables(target)
    options = ["--locked", "--profile", PROFILE, "--target", target.triple]
    libraries = ["--package", "toolhaft-ffi", "--package", "toolhaft-node"]
    if target.libc == "musl":
        run("cargo", "build", *options, *libraries, variables=variables)
        # The program alone is static, so that it runs on any Linux at all.
        program = ["--package", "toolhaft", "--bin", "toolhaft"]
        run("cargo", "rustc", *options, *program, "--", "-Ctarget-feature=+crt-static", variables=variables)
    else:
        run("cargo", "build", *options, *libraries, "--package", "toolhaft", variables=variables)

    _build_wheel(target, options, variables)
    return BUILD_FOLDER / target.triple / ("debug" if PROFILE == "dev" else PROFILE)


def strip_static_library(library: Path) -> None:
    """Removes the debugging data and the local symbols, which cargo does only for what it links."""
    toolchain = Path(output_of("rustc", "--print", "sysroot"))
    program = Path(output_of("rustc", "--print", "target-libdir")).parent / "bin/rust-objcopy"
    search_path = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
    # The standard library's objects also carry their bitcode, which only rustc would read.
    bitcode = [] if sys.platform == "darwin" else ["--remove-section=.llvmbc", "--remove-section=.llvmcmd"]
    variables = {search_path: str(toolchain / "lib")}
    with tempfile.TemporaryDirectory() as folder:
        renames = Path(folder, "renames")
        renames.write_bytes(_section_renames(library))
        run(program, "--strip-debug", "--discard-all", *bitcode, f"@{renames}", library, variables=variables)


def _section_renames(library: Path) -> bytes:
    """The options that take each function's name out of its ELF section's, which saves a tenth of a static library.

    Sections of one name stay apart, so a linker can still drop those that a program does not use.
    """
    sections = set(re.findall(rb"((\.text|\.gcc_except_table)\._[ZR][\w$.]+)\0", library.read_bytes()))
    return b"".join(b"--rename-section=%s=%s\n" % section for section in sorted(sections))


def _build_wheel(target: Target, options: list[str], variables: dict[str, str]) -> None:
    if target.libc:
        # With a tag to meet, maturin fails if the module needs a newer or another library than the tag allows.
        tags = {"glibc": f"manylinux_{GLIBC.replace('.', '_')}", "musl": "musllinux_1_2"}
        options = [*options, "--compatibility", tags[target.libc], "--auditwheel", "check"]
    source = REPOSITORY / "bindings-python"
    # Maturin takes licence files only from the package's own folder.
    notice = notices.write(target, source)
    with tempfile.TemporaryDirectory() as folder:
        try:
            run("maturin", "build", *options, "--out", folder, folder=source, variables=variables)
        finally:
            notice.unlink()
        [wheel] = Path(folder).iterdir()
        _recompress(wheel, PACKAGES / wheel.name)


def _recompress(wheel: Path, destination: Path) -> None:
    """Zopfli writes ordinary deflate, which is 3% smaller than zlib's. It is too slow for an unoptimised build."""
    if PROFILE == "dev":
        shutil.copy(wheel, destination)
        return
    smaller = zopfli.ZipFile(destination, "w", ZIP_DEFLATED, iterations=5, block_splitting_max=0)
    with ZipFile(wheel) as source, smaller:
        for entry in source.infolist():
            smaller.writestr(entry, source.read(entry))


def _variables(target: Target) -> dict[str, str]:
    key = target.triple.replace("-", "_")
    # A panic's message names its source file, which must not give away this machine's folders.
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    flags = [f"--remap-path-prefix={folder}=crates" for folder in sorted(Path(cargo_home).glob("registry/src/*"))]
    # Cargo ignores the flags in its configuration when a variable gives others.
    flags += re.findall(r'^rustflags = \["(.+)"\]', (REPOSITORY / ".cargo/config.toml").read_text(), re.MULTILINE)
    variables = {"CARGO_TARGET_DIR": str(BUILD_FOLDER), "MACOSX_DEPLOYMENT_TARGET": MACOS}
    if target.os == "linux":
        compiler, archiver = _zig_tools(target)
        variables |= {f"CC_{key}": compiler, f"AR_{key}": archiver, f"CARGO_TARGET_{key.upper()}_LINKER": compiler}
        # No panic crosses the C code, so its tables for unwinding would only take up room in the wheel.
        variables[f"CFLAGS_{key}"] = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
        # Rust's code then keeps only the tables that a panic needs, and not those for stopping at any instruction.
        flags += ["-C", "force-unwind-tables=no"]
    if target.os == "win32":
        variables["LIBNODE_PATH"] = _empty_libnode()
    if target.libc == "musl":
        # Rust would otherwise build no shared library for musl.
        flags += ["-C", "target-feature=-crt-static"]
    return variables | {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)}


def _empty_libnode() -> str:
    """With MinGW, napi insists on a `libnode.dll` to link to. It uses nothing from it, so an empty archive serves."""
    folder = BUILD_FOLDER / "libnode"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "libnode.dll").write_text("!<arch>\n")
    return str(folder)


def _zig_tools(target: Target) -> tuple[str, str]:
    """Writes scripts that run zig as the C compiler and the archiver. It has every version of each C library."""
    cpu, _, system, libc = target.triple.split("-")
    zig_target = f"{cpu}-{system}-{libc}" + (f".{GLIBC}" if target.libc == "glibc" else "")
    folder = BUILD_FOLDER / "zig" / target.triple
    folder.mkdir(parents=True, exist_ok=True)
    compile_c = f'cargo-zigbuild zig cc -- -fno-sanitize=all -target {zig_target} "$@"'
    link_sorted = shlex.join([sys.executable, str(Path(__file__).with_name("link_sorted.py"))])
    for_module = f'case "$*" in *libtoolhaft_python.so*) exec {link_sorted} {compile_c} ;; esac'
    scripts = {"cc": f"{for_module}\nexec {compile_c}", "ar": 'exec cargo-zigbuild zig ar -- "$@"'}
    if target.libc == "glibc":
        # Rust names libgcc_s whenever it links, and zig has none. The stand-in's source says why one is needed.
        stand_in = folder / "unwinder.so"
        options = ["-target", zig_target, "-O2", "-shared", "-Wl,-soname,libgcc_s.so.1", "-o", str(stand_in)]
        run(sys.executable, "-m", "ziglang", "cc", *options, Path(__file__).with_name("libgcc_s.c"))
        add_stand_in = f'case " $* " in *" -lgcc_s "*) set -- "$@" {shlex.quote(str(stand_in))} ;; esac'
        scripts["cc"] = f"{add_stand_in}\n{scripts['cc']}"
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return str(folder / "cc"), str(folder / "ar")
