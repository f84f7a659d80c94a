"""What went wrong with which device, what it means, and what to do about it."""
