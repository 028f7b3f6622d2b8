"""Content-based methods: what follows from items' attributes and titles, with no ratings.

`index.ContentIndex` holds the catalogue's inverted indexes. Functions that take one refresh it
themselves; kernels take its arrays as they are, and `vectors` describes those.
"""
