# shellcheck shell=bash
# What elasticsearch.sh and opensearch.sh share: starting and stopping a cluster on loopback.
#
# A script sets `server` to its own name, sources this file, defines two functions and calls `main`:
#
#   install          puts the server under $home, unless it is there already
#   configure NODE   prepares a node's folder, and adds to the arrays `environment` and `settings`
set -euo pipefail

# Prints the environment variable with this suffix, such as OPENSEARCH_PORT, or else the default.
option() {
    local name
    name=$(tr '[:lower:]' '[:upper:]' <<<"$server")_$1
    echo "${!name:-$2}"
}

fail() { echo "$*" >&2; exit 1; }

nodes=$(option NODES 1)
port=$(option PORT 9200)
heap=$(option HEAP 1g)
# It is outside the home folder, which an unprivileged user cannot enter when that is root's.
dir=$(option DIR "/var/tmp/es-features-$server-$(id -u)")
cluster=$dir/cluster-$port
scheme=http
node_names=$(seq -s, -f node-%g 0 $((nodes - 1)))
node_names=${node_names%,}

# Asks the first node. A script whose server needs credentials replaces this function.
ask() { curl -fs -m 3 --noproxy '*' "$scheme://127.0.0.1:$port$1"; }

start_node() {
    local i=$1 node=$cluster/node-$1 peers="" as_user=() environment=() settings=()
    shift
    for ((j = 0; j < nodes; j++)); do peers+=,127.0.0.1:$((port + 2 * j + 1)); done
    mkdir -p "$node/tmp" "$node/logs"
    cp -rL "$home/config" "$node/config"
    # The stock options write logs inside the installation, which nodes share and cannot write.
    sed -i.bak '/logs\//d' "$node/config/jvm.options"
    configure "$node"
    if [ "$(id -u)" = 0 ]; then # Both servers refuse to run as root.
        chown -R nobody "$node"
        as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    fi
    settings+=(
        cluster.name="es-features-$port" node.name="node-$i"
        path.data="$node/data" path.logs="$node/logs" network.host=127.0.0.1
        http.port=$((port + 2 * i)) transport.port=$((port + 2 * i + 1))
        discovery.seed_hosts="${peers#,}"
        cluster.routing.allocation.disk.watermark.{low=1gb,high=750mb,flood_stage=500mb}
        "$@"
    )
    env "${environment[@]}" nohup ${as_user[@]+"${as_user[@]}"} "$home/bin/$server" \
        "${settings[@]/#/-E}" >"$cluster/node-$i.log" 2>&1 </dev/null &
    echo $! >"$cluster/node-$i.pid"
}

# Prints the ids of the cluster's processes, each node's children before the node itself.
# Process ids are reused, so one counts only while its command names this cluster's folder.
running() {
    local file pid
    for file in "$cluster"/node-*.pid; do
        pid=$(cat "$file" 2>/dev/null) || continue
        if [[ $(ps -ww -o args= -p "$pid") == *"$cluster/"* ]]; then
            echo $(pgrep -P "$pid") "$pid"
        fi
    done
}

start() {
    [ -z "$(running)" ] || fail "A cluster already runs on port $port. Stop it first."
    install
    rm -rf "$cluster"
    cd "$dir"
    local urls=""
    for ((i = 0; i < nodes; i++)); do
        start_node "$i" "$@"
        urls+=,$scheme://127.0.0.1:$((port + 2 * i))
    done
    for _ in $(seq 240); do
        sleep 1
        [ "$(running | wc -l)" -eq "$nodes" ] || break
        if [[ $(ask "/_cluster/health?wait_for_nodes=$nodes&timeout=1s") == *"es-features-$port"* ]]; then
            echo "${urls#,}"
            return
        fi
    done
    tail -n 20 "$cluster"/node-*.log >&2
    stop
    fail "The server did not start."
}

stop() {
    local pid pids
    pids=$(running)
    for pid in $pids; do kill -9 "$pid" 2>/dev/null || true; done
    for pid in $pids; do # A killed process that nobody has waited for stays listed, as a zombie.
        while [[ $(ps -o stat= -p "$pid") == [^Z]* ]]; do sleep 0.2; done
    done
    rm -rf "$cluster"
}

main() {
    umask 022
    mkdir -p "$dir"
    [ -O "$dir" ] || fail "$dir belongs to another user. The top of $0 says how to choose another."
    case ${1:-} in
    start) start "${@:2}" ;;
    stop) stop ;;
    *) fail "Usage: $0 start [SETTING=VALUE]... | stop" ;;
    esac
}
