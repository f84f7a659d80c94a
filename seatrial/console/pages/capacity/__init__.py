"""Jobs, each team's home, requests for capacity, and usage."""
