"""The few things that the host needs from an event loop: trio's own, or their stand-ins on asyncio."""
