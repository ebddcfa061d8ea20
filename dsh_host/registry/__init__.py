"""Who can see which tools, and under what policy."""
