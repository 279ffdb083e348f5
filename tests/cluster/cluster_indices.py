"""Indices that stand for someone else's."""

import json
import secrets

import urllib3


class Indices:
    """All are named `name`, or start with it."""

    def __init__(self, url, **access):
        self.http = urllib3.PoolManager(timeout=60, **access)
        self.url, self.name = url.split(",")[0], f"es-features-test-source-{secrets.token_hex(4)}"

    def call(self, method, path, body=None):
        """`@` in the path stands for the name."""
        reply = self.http.request(method, self.url + path.replace("@", self.name), json=body)
        assert reply.status < 300 or method == "DELETE", reply.data
        return reply.json()

    def create(self, index="@", shards=2, settings=None, **body):
        settings = {"number_of_shards": shards, "number_of_replicas": 0} | (settings or {})
        self.call("PUT", f"/{index}", body | {"settings": settings})

    def add(self, documents, index="@", **action):
        """A document that is given as a string is sent exactly as it is."""
        verb = "index" if "version" in action else "create"
        lines = [
            line if isinstance(line, str) else json.dumps(line)
            for id_, document in documents.items()
            for line in ({verb: {"_id": id_, **action}}, document)
        ]
        reply = self.http.request(
            "POST",
            f"{self.url}/{index.replace('@', self.name)}/_bulk?refresh",
            body="".join(f"{line}\n" for line in lines).encode(),
            headers={**self.http.headers, "content-type": "application/x-ndjson"},
        )
        assert not reply.json()["errors"], reply.data

    def hits(self, index="@*"):
        self.call("POST", f"/{index}/_refresh")
        found = self.call("GET", f"/{index}/_search?size=10000&version=true")["hits"]["hits"]
        return sorted(found, key=lambda hit: (hit["_id"], hit["_index"], hit.get("_routing", "")))

    def spelled(self, index="@"):
        """Each document by id. A number is a pair of "number" and the text that it is stored as."""

        def number(text):
            return "number", text

        self.call("POST", f"/{index}/_refresh")
        path = f"/{index.replace('@', self.name)}/_search?size=10000"
        data = self.http.request("GET", self.url + path).data
        hits = json.loads(data, parse_float=number, parse_int=number)["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    def count(self, query, index="@"):
        return self.call("POST", f"/{index}/_count", {"query": query})["count"]

    def state(self):
        """The mappings, and the documents with their versions. Any write changes it."""
        return self.call("GET", "/@*/_mapping"), self.hits()

    def remove(self):
        self.call("DELETE", "/_data_stream/@-stream")
        self.call("DELETE", "/_index_template/@")
        for index in self.call("GET", "/@*/_alias"):
            self.call("DELETE", f"/{index}")
        self.call("DELETE", "/_ingest/pipeline/@")
