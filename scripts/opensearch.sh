#!/usr/bin/env bash
# A throw-away OpenSearch from conda-forge, on loopback, for machines without Docker.
#
#   scripts/opensearch.sh start [SETTING=VALUE]...   prints the nodes' URLs, ready for ES_URL
#   scripts/opensearch.sh stop                       also deletes the cluster's data
#
# OPENSEARCH_VERSION (3.5.0), OPENSEARCH_NODES (1), OPENSEARCH_PORT (9200), OPENSEARCH_HEAP (1g)
# and OPENSEARCH_DIR choose the cluster. Node i serves HTTP on port + 2i and its peers on the next.
server=opensearch
source "$(dirname "$0")/server.sh"

version=$(option VERSION 3.5.0)
prefix=$dir/$version
home=$prefix/libexec/opensearch

install() {
    [ -d "$home/plugins" ] && return
    command -v micromamba >/dev/null || fail "Install micromamba, or use Docker with: make up"
    local java=openjdk
    [[ $version == 2.* ]] && java=openjdk=21
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge \
        "opensearch=$version" "$java" >&2
    mkdir -p "$home/logs" "$home/plugins"
}

configure() {
    environment+=(
        OPENSEARCH_JAVA_HOME="$prefix/lib/jvm" OPENSEARCH_PATH_CONF="$1/config"
        OPENSEARCH_TMPDIR="$1/tmp" OPENSEARCH_JAVA_OPTS="-Xms$heap -Xmx$heap ${OPENSEARCH_JAVA_OPTS:-}"
    )
    settings+=(cluster.initial_cluster_manager_nodes="$node_names")
}

main "$@"
