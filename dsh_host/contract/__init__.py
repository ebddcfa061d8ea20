"""The types that tools, plugins and applications exchange with the host."""
