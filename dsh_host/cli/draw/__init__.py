"""Drawing with rich. Only a terminal needs it, so import it lazily."""
