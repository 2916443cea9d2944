"""The measurement harness for the benchmarks. All network traffic stays on the loopback interface."""
