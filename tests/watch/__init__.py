"""Waits for things and keeps track of processes, for the tests and the benchmarks."""
