#!/bin/sh
# The only admin's disk dies, and the recovery phrase puts a new laptop in charge.
# The three devices are throw-away nodes on this machine's loopback.
set -eu

homes=$(mktemp -d)
export MESH_LISTEN=127.0.0.1 MESH_MDNS=0 MESH_PORT=0 MESH_PEER_PORT=0

on() {
    device=$1
    shift
    MESH_HOME="$homes/$device" MESH_DEVICE="$device" mesh "$@"
}
field() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }
address_of() { echo "127.0.0.1:$(on "$1" status --json | field peer_port)"; }

trap 'for each in ana ben ana-new; do on $each down >/dev/null; done; rm -rf "$homes"' EXIT

echo "== Ana founds the mesh and keeps the phrase elsewhere. Ben joins."
phrase=$(on ana init shop --json | field recovery_phrase)
on ben join "$(on ana invite --json | field code)" --address "$(address_of ana)"

echo "== Ana's disk dies."
on ana down
rm -rf "$homes/ana"

echo "== Her new laptop becomes an admin, through any member."
echo "$phrase" | on ana-new key recover --address "$(address_of ben)"

echo "== She ends the dead admin, and keeps the devices that it admitted."
echo "$phrase" | on ana-new key revoke ana --keep all --yes

echo "== As Ben sees it:"
on ben peer list
