"""What components implement and receive."""
