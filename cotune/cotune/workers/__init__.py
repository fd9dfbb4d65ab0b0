"""The processes that run builds and trials."""
