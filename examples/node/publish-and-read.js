// Publish ratings to Kafka, and read a list from Redis.

import { setTimeout as sleep } from "node:timers/promises";
import { Producer, stringSerializers } from "@platformatic/kafka";
import { createClient } from "redis";

const {
  MATINEE_NAMESPACE: namespace = "matinee",
  MATINEE_KAFKA: kafka = "127.0.0.1:9092",
  MATINEE_REDIS: url = "redis://127.0.0.1:6379",
} = process.env;

const titles = { totoro: "My Neighbour Totoro", ponyo: "Ponyo", arrietty: "Arrietty" };
const ratings = [
  { user: "fan-3", item: "totoro", rating: 5 },
  { user: "fan-3", item: "ponyo", rating: 4.5 },
  { user: "fan-4", item: "totoro", rating: 4 },
  { user: "fan-4", item: "ponyo", rating: 5 },
  { user: "fan-4", item: "arrietty", rating: 4 },
  { user: "visitor", item: "totoro", rating: 5 },
];

const message = (topic, key, record) => ({
  topic: `${namespace}.${topic}`,
  key,
  value: JSON.stringify(record),
});
const producer = new Producer({
  clientId: "example",
  bootstrapBrokers: kafka.split(","),
  serializers: stringSerializers,
});
await producer.send({
  messages: Object.entries(titles).map(([item, title]) => message("items", item, { item, title })),
});
await producer.send({ messages: ratings.map((event) => message("ratings", event.user, event)) });
await producer.close();

const store = await createClient({ url }).connect();
const key = `${namespace}:recs:visitor`;
// Only this script has to wait, as it asks in the same instant that it rates.
for (let tries = 0; tries < 300 && !(await store.exists(key)); tries++) await sleep(100);

// All that a site needs: the user's own list, or else the one for everybody.
const raw = (await store.get(key)) ?? (await store.get(`${namespace}:trending`));
await store.close();
if (!raw) throw new Error("There are no lists: is `matinee serve` running on these servers?");
for (const { score, title, item } of JSON.parse(raw).items.slice(0, 5)) {
  console.log(`${score.toFixed(3)}  ${title ?? item}`);
}
