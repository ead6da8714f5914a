# Runs a command line with the state of earlier commands, and writes down its own. Any POSIX shell can run this.
# A snapshot is the folder and then each variable, every one ended by a NUL, with one more NUL after the last.
__toolhaft_snapshot() {
    if [ "${PWD-}" -ef . ]; then printf %s "$PWD"; fi
    printf '\0'
    /usr/bin/env -0 && printf '\0'
}
__toolhaft_end() {
    if [ -n "${__toolhaft_file-}" ]; then __toolhaft_snapshot >> "$__toolhaft_file" || :; fi
    __toolhaft_file=
    return "$1"
}
eval "$__toolhaft_restore"
__toolhaft_snapshot 2> /dev/null > "$__toolhaft_file"
# The trap is for a line that calls `exit`, and the last step is for one that sets a trap of its own.
trap '{ __toolhaft_end 0; } 2> /dev/null' EXIT
RUN_THE_LINE
{ __toolhaft_end "$?"; } 2> /dev/null
