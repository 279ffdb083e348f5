# A development Elasticsearch, for this machine only: it has no passwords and no TLS.
# The tests, the workflow and scripts/elasticsearch.sh take their versions from the two images here.
services:
  elasticsearch: &server
    image: docker.elastic.co/elasticsearch/elasticsearch:9.5.5
    ports:
      - "127.0.0.1:9200:9200"
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
      # The default watermarks are percentages, which a laptop's disk soon crosses.
      cluster.routing.allocation.disk.watermark.low: 1gb
      cluster.routing.allocation.disk.watermark.high: 750mb
      cluster.routing.allocation.disk.watermark.flood_stage: 500mb
    volumes:
      - data:/usr/share/elasticsearch/data
    healthcheck:
      test: curl -fs "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=3s"
      interval: 5s
      timeout: 5s
      retries: 40

  # To run it in place of version 9: docker compose up --detach --wait elasticsearch-8
  elasticsearch-8:
    <<: *server
    image: docker.elastic.co/elasticsearch/elasticsearch:8.19.21
    profiles: ["8"]
    volumes:
      - data-8:/usr/share/elasticsearch/data

  # The HTTP service, as docs/production.md describes: docker compose up --detach --wait serve
  serve:
    build: .
    profiles: ["serve"]
    user: ${SERVE_USER:-65534:65534}
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      - ES_FEATURES_TOKEN
    volumes:
      - ${MODEL_DIR:-./out/demo}:/app/out:ro
    restart: unless-stopped

volumes:
  data:
  data-8:
