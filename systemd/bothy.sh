#!/bin/bash
# Installed as /usr/sbin/bothy: for root, bothy's commands work on the service's own state.

if ((EUID == 0)); then
  export STATE_DIRECTORY=/var/lib/bothy BOTHY_SYSTEM_SOCKET=/run/bothy-system.sock
  [[ ! -e $STATE_DIRECTORY/agent.yaml ]] || export BOTHY_CONFIG=$STATE_DIRECTORY/agent.yaml
  # The file is in systemd's format, which is not safe to run as code.
  while IFS= read -r setting; do export "${setting?}"; done < <(
    sed -nE "/^[A-Za-z_][A-Za-z0-9_]*=/ { s/^([^=]*=)([\"'])(.*)\2\$/\1\3/; p }" /etc/default/bothy 2>/dev/null
  )
fi
exec /usr/bin/bothy "$@"
