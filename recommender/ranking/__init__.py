"""How a list is made. `serving.engine.Engine` is the way in.

A hybrid list passes through four stages, and `stages` has their types:

1. candidates/  sources offer the few hundred items that are worth scoring
2. features/    groups describe each of those
3. model        turns the features into a logit
4. rerankers/   change the order, when the query asks for it

Before them `ranker` picks a user's `seeds` and sums their `evidence`. `hybrid` runs stages 1 to 3
for a whole query, `lists` fills up the page, and `explain` splits scores into signals.
"""
