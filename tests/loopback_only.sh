#!/bin/sh
# Run a command in a new network namespace whose only interface is loopback (Linux).
#
# Usage: tests/loopback_only.sh COMMAND...
#
# If the namespace cannot be created, the command does not run.
set -eu

if [ $# -eq 0 ]; then
    echo "Usage: $0 COMMAND..." >&2
    exit 2
fi

set -- --net sh -c 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"' loopback_only "$@"
[ "$(id -u)" -eq 0 ] || set -- --user --map-root-user "$@"
exec unshare "$@"
