#!/bin/sh
# A step of a CI job: run a command, and if it fails, mail the end of its output to an agent.
#
#   examples/ci_mail.sh shop backend:laptop make test
#
# The runner is a member of the mesh. Keep its MESH_HOME between jobs, and give the first job
# MESH_INVITE=CODE@HOST:PORT. The step exits as the command did, whether or not the mail went.
set -u
team=${1?give a team, an agent and a command}
agent=${2?give an agent, as name:device}
shift 2

log=$(mktemp)
trap 'rm -f "$log"' EXIT
"$@" >"$log" 2>&1
status=$?
cat "$log"
[ "$status" -eq 0 ] && exit 0

patiently() {
    tries=${PATIENCE_S:-60}
    until "$@"; do
        [ $((tries -= 1)) -gt 0 ] || return 1
        sleep 1
    done
}
is_listed() { mesh agents --team "$team" --json | grep -qF "\"$agent\""; }
has_left() { ! mesh trace "$1" --json | grep -qF '"status": "queued"'; }

# A node that has just joined hears of the agents a moment later.
patiently is_listed
id=$(
    tail -c 20000 "$log" | iconv -c -f UTF-8 -t UTF-8 | { printf "%s exited with %d.\n" "$*" "$status"; cat; } |
        mesh send "$agent" - --subject "CI failed" --as ci --team "$team" | awk 'NR == 1 { print $2 }'
)

# A runner may be switched off after the job, so wait until another device has the mail.
if [ -n "$id" ] && patiently has_left "$id"; then
    echo "Mailed $agent."
else
    echo "Could not mail $agent." >&2
fi
exit "$status"
