"""JSON Schema: the subset and its DSL, validation of wider schemas, and the repair of arguments."""
