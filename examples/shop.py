"""A shop has no stars: views and purchases make the lists."""

import os

import httpx

key = os.getenv("MATINEE_API_KEY")
matinee = httpx.Client(
    base_url=os.getenv("MATINEE_URL", "http://127.0.0.1:8400"),
    headers={"Authorization": f"Bearer {key}"} if key else {},
    timeout=60,
)

AISLES = {"camping": ["tent", "sleeping-bag", "stove"], "coffee": ["grinder", "beans", "kettle"]}
BASKETS = [
    ["tent", "sleeping-bag"],
    ["tent", "sleeping-bag", "stove"],
    ["stove", "kettle"],
    ["grinder", "beans"],
    ["grinder", "beans", "kettle"],
]


def post(path, body):
    return matinee.post(path, json=body, params={"wait": True}).raise_for_status().json()


def show(heading, **query):
    found = matinee.post("/v1/recommendations", json={"n": 2, **query}).raise_for_status().json()
    print(f"{heading}: {', '.join(entry['item'] for entry in found['items'])}")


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
post("/v1/items", products)
post("/v1/events", purchases)

# A view counts a little, and leaves the product on the list. A purchase takes it off.
post("/v1/events", {"type": "view", "user": "shopper", "item": "grinder"})
show("After viewing the grinder", user="shopper")
post("/v1/events", {"type": "purchase", "user": "shopper", "item": "tent"})
show("After buying the tent", user="shopper", where={"aisle": ["camping"]})

# A product that is out of stock leaves every list, and keeps its history for when it is back.
post("/v1/items", {"item": "sleeping-bag", "hidden": True})
show("With sleeping bags sold out", user="shopper", where={"aisle": ["camping"]})
post("/v1/items", {"item": "sleeping-bag", "hidden": False})
