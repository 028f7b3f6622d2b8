"""Answering queries from the live state and a trained model."""
