"""Known failures, cases not supported, and verdicts against them."""
