"""Model families. `base` has their interface, and `families` lists them."""
