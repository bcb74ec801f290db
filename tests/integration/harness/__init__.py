"""Starts real servers and routers, for the tests and the benchmark."""
