"""Runs: batches, retries, recovery and the run folder."""
