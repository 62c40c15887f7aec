# Run in a new network and mount namespace: the robot. It makes a second one, the server, at the other
# end of a virtual cable. Each has its own /dev/shm, and neither can reach anything else.
set -eu
python=$1
node() { echo "from accel_ros.ros import run; from sample_nodes import $1; run($1)"; }
join() { # ADDRESS DEVICE
    echo "mount -t tmpfs -o size=512m tmpfs /dev/shm && ip link set lo up &&" \
        "ip address add $1/24 dev $2 && ip link set $2 up && ip route add default dev $2"
}

ip link add robot type veth peer name server
unshare --net --mount sh -c "
    until ip link show server >/dev/null 2>&1; do sleep 0.05; done
    $(join 192.0.2.2 server) && exec \"\$0\" -c '$(node Relay)'" "$python" &
server=$!
trap 'kill $server; wait' EXIT
until [ "$(readlink /proc/$server/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.05; done
ip link set server netns $server
eval "$(join 192.0.2.1 robot)"
"$python" -c "$(node Robot)"
