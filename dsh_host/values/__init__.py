"""Plain data: frozen JSON, content blocks, cards and errors."""
