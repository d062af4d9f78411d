#!/bin/sh
# Ends a tool's processes, even after bothy was killed. The first line of input is the tool's
# session. Each further line asks for SIGTERM, and the end of input for SIGKILL.

trap '' HUP INT TERM
read -r session || exit 0

signal_session() {
    signal=$1
    kill -s "$signal" -- "-$session"
    # Programs such as `timeout` move to a process group of their own.
    signalled=" $session "
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        # shellcheck disable=SC2086 # Split into state, parent, group, session and the rest.
        set -- ${line##*) }
        # A short line ends inside the program's name, which can say anything.
        if [ $# -gt 20 ] && [ "$4" = "$session" ] && [ "${signalled#* "$3" }" = "$signalled" ]; then
            kill -s "$signal" -- "-$3"
            signalled="$signalled$3 "
        fi
    done
}

while read -r _; do signal_session TERM; done
signal_session KILL
