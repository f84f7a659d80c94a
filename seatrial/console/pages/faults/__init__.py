"""Pages for faults, incidents and runbooks."""
