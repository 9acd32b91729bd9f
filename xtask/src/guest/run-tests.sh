#!/bin/bash
# Runs the job's command with its output on the second serial port, and records its exit status.
set -eu

mount -t tmpfs -o mode=755 release /release
cp -r /job/release/. /release
cd /release
mapfile -d '' command </job/command

exec 3>/dev/ttyS1
stty raw -echo clocal <&3
status=0
"${command[@]}" >&3 2>&3 3>&- || status=$?
# Changing a setting waits until all output has left the port.
stty drain raw <&3
echo "$status" >/job/status
