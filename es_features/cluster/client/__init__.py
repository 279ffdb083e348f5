"""Requests to a cluster: its address, credentials, limits and retries."""
