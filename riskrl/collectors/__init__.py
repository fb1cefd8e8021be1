"""An env and an actor in, whole episodes out."""
