# A trial on one machine; see docs/operations.md. Every port is published on loopback only.
name: skewline

x-skewline: &skewline
  image: skewline:0.2.0
  read_only: true
  tmpfs: [/tmp]

x-stream: &stream
  SKEWLINE_BROKERS: kafka:9092
  SKEWLINE_EVENTS: payments
  SKEWLINE_ID: id

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 10s
      retries: 12

  skewline:
    <<: *skewline
    build: ..
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      <<: *stream
      SKEWLINE_TIME: created
      SKEWLINE_AMOUNT: amount.minor_units
      SKEWLINE_ENTITY: card.id,merchant.id,device.id
      SKEWLINE_BUDGET: 0.5%
      SKEWLINE_REVIEW_HOST: 0.0.0.0
      SKEWLINE_REVIEW_TOKENS: reviewer:${REVIEW_TOKEN:?set REVIEW_TOKEN to a secret of 16 characters or more}
    ports: ["127.0.0.1:8081:8081"]
    stop_grace_period: 15s

  feed:
    <<: *skewline
    # The service above builds the image.
    pull_policy: never
    depends_on: [skewline]
    environment: *stream
    entrypoint:
      - sh
      - -c
      - skewline simulate /tmp/cards.jsonl --events 300000 && exec skewline feed /tmp/cards.jsonl --label fraud --rate 200

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/skewline.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/dashboards/skewline.json:ro
    ports: ["127.0.0.1:3000:3000"]
