"""How a list is made. `recommender.engine.Engine` is the way in.

seeds       which of a user's events speak for them, and how loudly
tally       what similarity rows, similar users and rare attributes say for each item
leaders     the top trending items, kept exact as events arrive
candidates  the few hundred items that are worth scoring
features    what is known of each candidate; `describe` and `tastes` fill them in
blend       the network that turns features into a score
ranker      those steps in order, for one timeline
hybrid      the whole query: groups, stated tastes, new items and the rest of the catalogue
arrange     diversity and exploration
explain     contributions, and the user's own items behind them
"""
