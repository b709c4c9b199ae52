"""The compiled loops over pieces, tiles and links."""
