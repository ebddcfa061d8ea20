"""Confinement: what a command can see and change, and how bubblewrap is told."""
