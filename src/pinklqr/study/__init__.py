"""A whole study: its schema, how it is read, and the steps that it asks for."""
