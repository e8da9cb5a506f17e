#!/bin/sh
# Installs Debian packages without starting their services.
set -eu

# Packages ask this program before they start anything; 101 means no. An administrator's own stays.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod 755 "$policy"
fi

DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l \
    apt-get install -qq --no-install-recommends -o Dpkg::Use-Pty=0 "$@"
