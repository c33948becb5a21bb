"""What plugins may reuse."""
