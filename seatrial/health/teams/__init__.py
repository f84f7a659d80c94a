"""What a team has, uses and waits for, and asking for more."""
