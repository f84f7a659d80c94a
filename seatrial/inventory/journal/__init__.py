"""Records what each import writes, so that it can be taken back.

`recording` compares the rows that an import may touch, before and after. `undoing` plays one step
backwards, and `inference` works out the entries of an import that is older than the journal.
"""
