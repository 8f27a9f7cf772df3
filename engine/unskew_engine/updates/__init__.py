"""Change the rows of a pattern, where the other searches remove them."""
