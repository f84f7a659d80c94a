"""Correcting the inventory: renaming, retiring, deleting and merging nodes."""
