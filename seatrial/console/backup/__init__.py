"""Backups that restore on either database, and in any later version."""
