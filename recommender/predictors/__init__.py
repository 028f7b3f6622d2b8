"""Rating predictors: fitted in one process, served in another.

    for name in registry.fitted_names(tuning):              # in the trainer
        arrays = registry.train(name, ratings, tuning)      # plain arrays, nothing per user

    scorer = registry.load(name, arrays, numbers, state)    # in a serving process
    ratings, fallback = scorer.predict(History(*state.stars_of_user(user)), items, now)

`base` defines the types, `registry` the names and `settings` what each method can be told.

Another kernel can use the three default methods without Python, through their scorers' arrays.
Give it only a user's latest ratings and about 4 steps where speed matters most:

    taste = linear.fold_in(scorer.table, scorer.penalty, items, ratings, steps)  # svd, rsvd
    taste = coclustering.fold_in(scorer.table, scorer.clusters, items, ratings)
    linear.score(scorer.table, taste, candidates, out)                           # all three

Item numbers are int32 and the rest float32, all contiguous. Any item number is safe, and so is
an empty history. `score` does not clip to the scale.
"""
