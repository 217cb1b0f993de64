#!/bin/sh
# A teammate on another network joins by key, over Tailscale or any other route.
# Nothing secret is passed, and no multicast is needed.
#
#   the teammate:   examples/tailscale_teammate.sh key
#   an admin:       examples/tailscale_teammate.sh admit KEY
#   the teammate:   examples/tailscale_teammate.sh join MESH-ID ADMIN.TAILNET.ts.net
set -eu

case "${1-}" in
key)
    mesh key show
    ;;
admit)
    mesh peer add "${2?give the key of the teammate}" --name cho
    ;;
join)
    mesh join --mesh "${2?give the id of the mesh}" --address "${3?give the address of the admin}"

    # One address was enough: the members tell each other theirs.
    mesh peer list
    ;;
*)
    echo "usage: $0 key | admit KEY | join MESH-ID HOST" >&2
    exit 2
    ;;
esac
