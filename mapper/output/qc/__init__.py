"""A run's statistics, and the report that plots them."""
