"""Scoring lists offline, by replaying events in time order.

protocol     the order of the events, which ones are asked about, and when to retrain
runner       running it through the service's own update, training and ranking code
metrics      NDCG with its interval, hit rate, coverage, diversity and later ratings
experiments  the live counterpart: variants, and whether their hit rates differ
"""
