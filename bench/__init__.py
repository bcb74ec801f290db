"""Measures Shoal on four shards beside PgBouncer on one server."""
