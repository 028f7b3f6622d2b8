"""What items are, as opposed to who rated them: attributes, titles and the lists built on them.

index       `ContentIndex(state)`: `refresh()` it, then read `values`, `titles` and `year`
values      every value under its field and label, for filters and stated tastes
informative the values that items are compared by
vectors     the arrays behind `values` and `titles`, and how a kernel reads them
nearest     kernels: `candidates` for a bag of tokens, at a bounded cost
scores      `bag_of_items`, `content_scores`, `preference_scores` and `soft_set`
filters     `where`
similar     `similar` for one item and `similar_lists` for many
search      `find_titles`
methods     `METHODS`: the list methods, each giving a score for every item
estimate    `item_rating` for `predict` with no user, and `score_estimates` for `compare`
warm        `warm_up`

In a kernel, with `vectors = content.values.vectors` (or `content.titles.vectors`):

    for entry in vector(vectors, item):                    # entry.token, entry.weight
        vectors.tokens[entry.token].items                  # how many items have the token
    picks = candidates(vectors, tables.items, tokens, weights, 40, 10)    # pick.item, pick.score

Functions that take a ContentIndex refresh it themselves. Kernels take its arrays as they are.
"""
