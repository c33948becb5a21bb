"""A model at work: each step and each late label as one transaction, and the monitors that watch them."""
