"""Incidents: what was seen, what might explain it, and the proof that it is over."""
