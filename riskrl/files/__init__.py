"""Tables of prices and outcomes, read as people save them."""
