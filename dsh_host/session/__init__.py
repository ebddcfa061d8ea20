"""An agent's event log."""
