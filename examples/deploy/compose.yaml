# Three nodes and their database. See docs/deploy.md.
name: surefoot

x-node: &node
  build:
    context: ../..
    dockerfile: examples/deploy/Dockerfile
  init: true
  restart: unless-stopped
  # Longer than the 25 seconds that a node may take to drain.
  stop_grace_period: 40s
  depends_on:
    database:
      condition: service_healthy
  environment:
    SUREFOOT_STORE: postgres://surefoot:${POSTGRES_PASSWORD:?letters and digits}@database/surefoot
    SUREFOOT_TOKEN: ${SUREFOOT_TOKEN:?16 characters or more}
    SUREFOOT_MODEL: ${SUREFOOT_MODEL:?PROVIDER/ID}
    # These are passed on where they are set.
    SUREFOOT_BASE_URL:
    SUREFOOT_RETAIN:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    GEMINI_API_KEY:
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:

# Each node binds its own port to a name that exists only on the private network.
services:
  node1:
    <<: *node
    command: [--cluster, --node-host, peer1]
    ports: ["127.0.0.1:4747:4747"]
    networks: { default: {}, private: { aliases: [peer1] } }

  node2:
    <<: *node
    command: [--cluster, --node-host, peer2]
    ports: ["127.0.0.1:4748:4747"]
    networks: { default: {}, private: { aliases: [peer2] } }

  node3:
    <<: *node
    command: [--cluster, --node-host, peer3]
    ports: ["127.0.0.1:4749:4747"]
    networks: { default: {}, private: { aliases: [peer3] } }

  database:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: surefoot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?letters and digits}
    volumes: ["data:/var/lib/postgresql/data"]
    networks: [private]
    healthcheck:
      # Over TCP, since the server that first sets up the database listens only on a socket file.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, surefoot]
      interval: 2s
      retries: 30

networks:
  private:
    internal: true

volumes:
  data:
