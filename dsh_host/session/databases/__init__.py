"""What `SqlStore` does through SQLAlchemy."""
