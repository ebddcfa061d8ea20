"""What an application holds: the host, its agents and their steps, and the plugins that they load."""
