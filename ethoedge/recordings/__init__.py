"""Reading tables and annotations."""
