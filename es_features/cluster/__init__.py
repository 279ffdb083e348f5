"""Everything that speaks to Elasticsearch or OpenSearch."""
