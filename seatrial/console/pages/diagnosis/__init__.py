"""Pages for diagnosis, alerts and silences."""
