"""Study files: their schema, reading them, and what each experiment takes from them."""
