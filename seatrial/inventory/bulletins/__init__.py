"""Security bulletins: which are in force, what they say of a driver, and who is told."""
