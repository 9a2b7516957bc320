"""Compiling, threads, devices and processes."""
