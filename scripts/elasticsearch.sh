#!/usr/bin/env bash
# A throw-away Elasticsearch on loopback, for machines without Docker. It needs a JDK and Maven.
#
#   scripts/elasticsearch.sh start [SETTING=VALUE]...   prints the nodes' URLs, ready for ES_URL
#   scripts/elasticsearch.sh stop                       also deletes the cluster's data
#
# With ELASTICSEARCH_PASSWORD set, the server has TLS and security. That is the password of the user
# `elastic`, and `start` names the certificate's file, for cluster.ca_certs, on stderr.
#
# ELASTICSEARCH_VERSION (the 8.19 of docker-compose.yml), ELASTICSEARCH_NODES (1), ELASTICSEARCH_PORT
# (9200), ELASTICSEARCH_HEAP (1g) and ELASTICSEARCH_DIR choose the cluster.
#
# The server is Elastic's own test distribution. It has the whole core and security, but no Painless,
# ingest processors, reindex, data streams or ILM, and few analyzers. The plugin in
# elasticsearch-plugin/ stands in for the parts of those that es-features uses.
server=elasticsearch
scripts=$(cd "$(dirname "$0")" && pwd)
source "$scripts/server.sh"

version=$(option VERSION "$(sed -n 's/.*image: .*:\(8\..*\)/\1/p' "$scripts/../docker-compose.yml")")
password=$(option PASSWORD "")
plugin_source=$scripts/elasticsearch-plugin/StandIns.java
# A changed plugin gets a new installation, so that running servers keep theirs.
home=$dir/$version-$(cksum <"$plugin_source" | cut -d' ' -f1)
certificate=$cluster/certificate.pem

if [ -n "$password" ]; then
    scheme=https
    ask() { # The password goes through stdin, as every user can read a command's arguments.
        printf 'Authorization: Basic %s' "$(printf elastic:%s "$password" | openssl base64 -A)" |
            curl -fs -m 3 --noproxy '*' --cacert "$certificate" -H @- "https://127.0.0.1:$port$1"
    }
fi

install() {
    { command -v javac && command -v mvn; } >/dev/null ||
        fail "Install a JDK (17 or later) and Maven, or use Docker with: make up"
    java_home=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/ *java.home = //p')
    [ -d "$home" ] && return
    local draft unpacked plugin
    draft=$(mktemp -d "$dir/draft.XXXXXX")
    unpacked=$draft/elasticsearch-$version
    plugin=$unpacked/plugins/stand-ins
    (cd "$draft" && mvn --quiet --batch-mode dependency:unpack -DoutputDirectory=. \
        -Dartifact="org.elasticsearch.distribution.integ-test-zip:elasticsearch:$version:zip" >&2)
    mkdir -p "$plugin"
    javac -proc:none --release 17 -cp "$unpacked/lib/*" -d "$draft/classes" "$plugin_source"
    jar --create --file "$plugin/stand-ins.jar" -C "$draft/classes" .
    printf '%s\n' name=stand-ins "description=Stands in for Painless and analysis-common" version=1 \
        classname=standins.StandIns java.version=17 "elasticsearch.version=$version" \
        >"$plugin/plugin-descriptor.properties"
    chmod -R a+rX "$unpacked"
    mv "$unpacked" "$home"
    rm -rf "$draft"
}

configure() {
    environment+=(
        ES_JAVA_HOME="$java_home" ES_PATH_CONF="$1/config" ES_TMPDIR="$1/tmp"
        ES_JAVA_OPTS="-Xms$heap -Xmx$heap ${ES_JAVA_OPTS:-}"
    )
    # The trial licence adds document- and field-level security, and synthetic _source.
    settings+=(cluster.initial_master_nodes="$node_names" xpack.license.self_generated.type=trial)
    if [ -n "$password" ]; then secure "$1"; else settings+=(xpack.security.enabled=false); fi
}

secure() {
    if [ ! -f "$certificate" ]; then
        (umask 077 && openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=es-features \
            -addext subjectAltName=IP:127.0.0.1 -keyout "$cluster/key.pem" -out "$certificate" 2>/dev/null)
        echo "The certificate is in $certificate" >&2
    fi
    cp "$certificate" "$cluster/key.pem" "$1/config"
    chmod go= "$1"
    env "${environment[@]}" "$home/bin/elasticsearch-keystore" add --force --stdin \
        bootstrap.password <<<"$password" >&2
    settings+=(
        xpack.security.enabled=true
        xpack.security.{http,transport}.ssl.{enabled=true,key=key.pem}
        xpack.security.{http,transport}.ssl.certificate{,_authorities}=certificate.pem
    )
}

main "$@"
