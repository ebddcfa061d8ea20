"""What the search processes run.

They load this folder as a top-level package, to start fast. So it imports only the standard library, and
itself by relative imports.
"""
