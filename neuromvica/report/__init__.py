"""Results on disk: their names, their contents, and writing them whole or not at all."""
