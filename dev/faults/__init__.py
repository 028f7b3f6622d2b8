"""A seeded run of faults against real Kafka and Redis, under load."""
