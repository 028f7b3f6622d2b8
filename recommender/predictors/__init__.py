"""Rating predictors: fitted in one process, served in another.

    arrays = registry.train(name, ratings, model_config)    # in the trainer
    scorer = registry.load(name, arrays, numbers, state)    # in a serving process
    ratings, fallback = scorer.predict(history, items, now)

Ranking calls the three default methods' kernels directly, with their scorers' arrays:

    user = linear.fold_in(scorer.table, scorer.penalty, items, ratings, steps)  # svd, rsvd
    user = coclustering.fold_in(scorer.table, scorer.clusters, items, ratings)
    linear.score(scorer.table, user, candidates, out)                           # all three

Item numbers are int32 and the rest float32, all contiguous. Any item number is safe, and so is
an empty history. `score` does not clip to the scale.
"""
