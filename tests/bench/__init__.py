"""Measures Coppice beside its peers. Each bench_AREA.py here has a list, BENCHMARKS."""
