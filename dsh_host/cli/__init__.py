"""The `dsh-host` command."""

from dsh_host.cli.app import main

__all__ = ["main"]
