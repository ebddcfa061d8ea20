"""The conformance suite: scenarios drive a host, and spies judge each thing that the plugin does in it."""
