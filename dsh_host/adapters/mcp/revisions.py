"""The first revision of the protocol to have each feature. Those that the SDK negotiates sort as text."""

AUDIO = ANNOTATIONS = "2025-03-26"
LINKS = STRUCTURED_OBJECTS = "2025-06-18"
STRUCTURED_VALUES = INPUT_REQUIRED = "2026-07-28"
