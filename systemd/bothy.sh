#!/bin/sh
# Installed as /usr/sbin/bothy: for root, bothy's commands work on the service's own state.

if [ "$(id -u)" = 0 ]; then
  export STATE_DIRECTORY=/var/lib/bothy BOTHY_SYSTEM_SOCKET=/run/bothy-system.sock
  [ ! -e $STATE_DIRECTORY/agent.yaml ] || export BOTHY_CONFIG=$STATE_DIRECTORY/agent.yaml
  # systemd's format, which a shell cannot safely read as code.
  names=$(sed -n 's/^BOTHY_NAMES=//p' /etc/default/bothy 2>/dev/null | tr -d "\"'")
  [ -z "$names" ] || export BOTHY_NAMES="$names"
fi
exec /usr/bin/bothy "$@"
