# Servers for trying the example, and no more: one broker, and passwords that anyone can read.
# The health checks of Kafka and MinIO create the topic and the bucket, so "up --wait" waits for those.
name: weir-revenue

services:
  kafka:
    image: apache/kafka:4.0.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client goes on at the address that it is told, which differs inside and outside.
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9094 --create --if-not-exists --topic orders --partitions 1
      interval: 10s
      start_period: 1m

  postgres:
    image: postgres:15.12
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: example-password
    volumes: ["./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro"]
    healthcheck:
      # The server that runs schema.sql does not listen on TCP.
      test: pg_isready --host 127.0.0.1 --username weir
      interval: 2s
      start_period: 1m

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: server /data
    ports: ["127.0.0.1:9000:9000"]
    environment:
      MINIO_ROOT_USER: weir
      MINIO_ROOT_PASSWORD: example-secret
      MC_HOST_here: http://weir:example-secret@127.0.0.1:9000
    healthcheck:
      test: mc mb --ignore-existing here/weir
      interval: 5s
      start_period: 1m
