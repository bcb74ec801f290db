"""Measures Shoal on four shards beside PgBouncer, one plain server and Citus."""
