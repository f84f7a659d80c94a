"""What stands around every request: limits on size and rate, and logs that text cannot forge."""
