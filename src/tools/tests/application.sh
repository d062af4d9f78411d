#!/bin/sh
# Stands in for a Fisk-built application. Its description is the file beside the link to it.
if [ "$1" = --fisk-introspect ]; then
    echo started >>"$0.log"
    echo "a warning on stderr" >&2
    exec cat "$0.json"
fi
printf '<%s>' "$@"
