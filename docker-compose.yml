# docker compose up --build --scale agents=3
# On the host: the API at localhost:8400, Kafka at localhost:9092, Redis at localhost:6379.
# Set MATINEE_API_KEY, or read the generated key: docker compose exec api cat /data/api-key
name: matinee

x-stores: &stores
  MATINEE_KAFKA: kafka:19092
  MATINEE_REDIS: redis://redis:6379

x-matinee: &matinee
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment: *stores
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:8400/healthz")
    interval: 10s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A client is sent on to the advertised address, so containers and the host need one each.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # Else a producer that starts before matinee makes a ratings topic that expires in a week.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 2m

  redis:
    image: redis:8.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      # redis-cli exits with 0 while Redis is still loading.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      start_period: 10m

  agents:
    <<: *matinee
    command: [matinee, serve, --roles, agents]

  trainer:
    <<: *matinee
    command: [matinee, serve, --roles, trainer]

  api:
    <<: *matinee
    command: [matinee, serve, --roles, api, --host, 0.0.0.0]
    environment:
      <<: *stores
      MATINEE_DATA: /data
      MATINEE_API_KEY: ${MATINEE_API_KEY:-}
    ports: ["127.0.0.1:8400:8400"]
    volumes: ["api:/data"]

volumes:
  kafka:
  redis:
  api:
