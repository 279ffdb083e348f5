"""Indices that stand for someone else's."""

import json
import secrets

import urllib3


class Indices:
    """All are named `name`, or start with it."""

    def __init__(self, url):
        self.url, self.name = url.split(",")[0], f"es-features-test-source-{secrets.token_hex(4)}"

    def call(self, method, path, body=None):
        """`@` in the path stands for the name."""
        reply = urllib3.request(method, self.url + path.replace("@", self.name), json=body)
        assert reply.status < 300 or method == "DELETE", reply.data
        return reply.json()

    def create(self, index="@", shards=2, settings=None, **body):
        settings = {"number_of_shards": shards, "number_of_replicas": 0} | (settings or {})
        self.call("PUT", f"/{index}", body | {"settings": settings})

    def add(self, documents, index="@", **action):
        lines = [
            line
            for id_, document in documents.items()
            for line in ({"create": {"_id": id_, **action}}, document)
        ]
        reply = urllib3.request(
            "POST",
            f"{self.url}/{index.replace('@', self.name)}/_bulk?refresh",
            body="".join(json.dumps(line) + "\n" for line in lines),
            headers={"content-type": "application/x-ndjson"},
            timeout=60,
        )
        assert not reply.json()["errors"], reply.data

    def hits(self, index="@*"):
        self.call("POST", f"/{index}/_refresh")
        found = self.call("GET", f"/{index}/_search?size=10000&version=true")["hits"]["hits"]
        return sorted(found, key=lambda hit: (hit["_id"], hit["_index"], hit.get("_routing", "")))

    def remove(self):
        self.call("DELETE", "/_data_stream/@-stream")
        self.call("DELETE", "/_index_template/@")
        for index in self.call("GET", "/@*/_alias"):
            self.call("DELETE", f"/{index}")
        self.call("DELETE", "/_ingest/pipeline/@")
