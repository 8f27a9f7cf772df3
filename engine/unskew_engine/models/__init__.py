"""Model families. `model` has their interfaces, and `families` lists them."""
