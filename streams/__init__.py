"""The Faust app: the ratings, catalogue and lookup agents, and all else that touches Kafka."""
