#!/usr/bin/env bash
# A throw-away OpenSearch from conda-forge, on loopback, for machines without Docker.
#
#   scripts/opensearch.sh start [SETTING=VALUE]...   prints the nodes' URLs, ready for ES_URL
#   scripts/opensearch.sh stop                       also deletes the cluster's data
#
# OPENSEARCH_VERSION (3.5.0), OPENSEARCH_NODES (1), OPENSEARCH_PORT (9200), OPENSEARCH_HEAP (1g)
# and OPENSEARCH_DIR choose the cluster. Node i serves HTTP on port + 2i and its peers on the next.
set -euo pipefail

version=${OPENSEARCH_VERSION:-3.5.0}
nodes=${OPENSEARCH_NODES:-1}
port=${OPENSEARCH_PORT:-9200}
heap=${OPENSEARCH_HEAP:-1g}
# Outside the home folder, which the unprivileged user cannot enter when that is root's.
dir=${OPENSEARCH_DIR:-/var/tmp/es-features-opensearch-$(id -u)}
prefix=$dir/$version
home=$prefix/libexec/opensearch
cluster=$dir/cluster-$port

fail() { echo "$*" >&2; exit 1; }

install() {
    [ -d "$home/plugins" ] && return
    command -v micromamba >/dev/null || fail "Install micromamba, or use Docker: make up"
    local java=openjdk
    [[ $version == 2.* ]] && java=openjdk=21
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge \
        "opensearch=$version" "$java" >&2
    mkdir -p "$home/logs" "$home/plugins"
}

start_node() {
    local i=$1 node=$cluster/node-$1 peers="" names="" as_user=()
    shift
    for ((j = 0; j < nodes; j++)); do
        peers+=,127.0.0.1:$((port + 2 * j + 1))
        names+=,node-$j
    done
    mkdir -p "$node/tmp"
    cp -rL "$home/config" "$node/config"
    # The stock options write logs inside the installation, which nodes share and cannot write.
    sed -i.bak '/logs\//d' "$node/config/jvm.options"
    if [ "$(id -u)" = 0 ]; then # OpenSearch refuses to run as root
        chown -R nobody "$node"
        as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    fi
    OPENSEARCH_JAVA_HOME=$prefix/lib/jvm OPENSEARCH_PATH_CONF=$node/config \
        OPENSEARCH_TMPDIR=$node/tmp OPENSEARCH_JAVA_OPTS="-Xms$heap -Xmx$heap" \
        nohup ${as_user[@]+"${as_user[@]}"} "$home/bin/opensearch" \
        -Ecluster.name="es-features-$port" -Enode.name="node-$i" \
        -Epath.data="$node/data" -Epath.logs="$node/logs" -Enetwork.host=127.0.0.1 \
        -Ehttp.port=$((port + 2 * i)) -Etransport.port=$((port + 2 * i + 1)) \
        -Ediscovery.seed_hosts="${peers#,}" -Ecluster.initial_cluster_manager_nodes="${names#,}" \
        -Ecluster.routing.allocation.disk.watermark.{low=1gb,high=750mb,flood_stage=500mb} \
        "${@/#/-E}" >"$cluster/node-$i.log" 2>&1 </dev/null &
    echo $! >"$cluster/node-$i.pid"
}

# Process ids are reused, so one counts only while it runs in this cluster's folder.
running() {
    local file pid
    for file in "$cluster"/node-*.pid; do
        pid=$(cat "$file" 2>/dev/null) || continue
        if [[ $(ps -ww -o args= -p "$pid") == *"$cluster/"* ]]; then echo "$pid"; fi
    done
}

start() {
    [ -z "$(running)" ] || fail "A cluster already runs on port $port: stop it first"
    install
    rm -rf "$cluster"
    cd "$dir"
    local urls="" health="http://127.0.0.1:$port/_cluster/health?wait_for_nodes=$nodes&timeout=1s"
    for ((i = 0; i < nodes; i++)); do
        start_node "$i" "$@"
        urls+=,http://127.0.0.1:$((port + 2 * i))
    done
    for _ in $(seq 240); do
        sleep 1
        [ "$(running | wc -l)" -eq "$nodes" ] || break
        if [[ $(curl -fs -m 3 --noproxy '*' "$health") == *"es-features-$port"* ]]; then
            echo "${urls#,}"
            return
        fi
    done
    tail -n 20 "$cluster"/node-*.log >&2
    stop
    fail "OpenSearch did not start"
}

stop() {
    for pid in $(running); do kill -9 "$pid"; done
    while [ -n "$(running)" ]; do sleep 0.2; done
    rm -rf "$cluster"
}

umask 022
mkdir -p "$dir"
[ -O "$dir" ] || fail "$dir belongs to another user: set OPENSEARCH_DIR"
case ${1:-} in
start) start "${@:2}" ;;
stop) stop ;;
*) fail "Usage: $0 start [SETTING=VALUE]... | stop" ;;
esac
