"""A shop has no stars: views and purchases make the lists."""

import os

from matinee import Client

client = Client(os.getenv("MATINEE_URL", "http://127.0.0.1:8400"), os.getenv("MATINEE_API_KEY"))

AISLES = {"camping": ["tent", "sleeping-bag", "stove"], "coffee": ["grinder", "beans", "kettle"]}
BASKETS = [
    ["tent", "sleeping-bag"],
    ["tent", "sleeping-bag", "stove"],
    ["stove", "kettle"],
    ["grinder", "beans"],
    ["grinder", "beans", "kettle"],
]


def show(heading, **query):
    found = client.recommend(n=2, **query)
    print(f"{heading}: {', '.join(entry.item for entry in found.items)}")


products = [
    {"item": item, "attributes": {"aisle": aisle}}
    for aisle, items in AISLES.items()
    for item in items
]
purchases = [
    {"type": "purchase", "user": f"customer-{number}", "item": item}
    for number, basket in enumerate(BASKETS)
    for item in basket
]
client.send(purchases, items=products, wait=True)

# A view counts a little, and leaves the product on the list. A purchase takes it off.
client.send({"type": "view", "user": "shopper", "item": "grinder"}, wait=True)
show("After viewing the grinder", user="shopper")
client.send({"type": "purchase", "user": "shopper", "item": "tent"}, wait=True)
show("After buying the tent", user="shopper", where={"aisle": ["camping"]})

# A product that is out of stock leaves every list, and keeps its history for when it is back.
client.send(items={"item": "sleeping-bag", "hidden": True}, wait=True)
show("With sleeping bags sold out", user="shopper", where={"aisle": ["camping"]})
client.send(items={"item": "sleeping-bag", "hidden": False}, wait=True)
