#!/bin/sh
# Always-on profiling is the administrator's choice, so the service is never enabled here.
set -e

if [ "$1" = configure ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart profiler.service || true
fi
