#!/bin/sh
# Two laptops on one LAN, from nothing to a first reply. Nobody types an address.
#
#   on the first:    examples/two_laptops.sh ana
#   on the second:   examples/two_laptops.sh ben CODE
set -eu

case "${1-}" in
ana)
    mesh init shop --device ana
    mesh call register_agent --as backend --team shop >/dev/null
    mesh invite

    mesh inbox --as backend --team shop --wait 600
    mesh send frontend:ben "Welcome. The API is on port 8000." --as backend --team shop
    ;;
ben)
    mesh join "${2?give the code that the first laptop printed}" --device ben

    # The list of agents follows the join by a moment.
    until mesh agents | grep -q backend:ana; do sleep 1; done
    mesh send backend:ana "Hello from the second laptop." --as frontend --team shop
    mesh inbox --as frontend --team shop --wait 600
    ;;
*)
    echo "usage: $0 ana | ben CODE" >&2
    exit 2
    ;;
esac
