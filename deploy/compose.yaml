# Three nodes, a Redis store and a TLS-terminating proxy, on one machine.
# This file has not been run. docs/deployment.md describes the variables.
name: webmcp

x-settings: &settings
  WEBMCP_RUNTIME_KEY: ${WEBMCP_RUNTIME_KEY:?Set the operator key}
  WEBMCP_RUNTIME_SECRET: ${WEBMCP_RUNTIME_SECRET:?Set the secret of the cluster}
  WEBMCP_RUNTIME_PREVIOUS_KEY: ${WEBMCP_RUNTIME_PREVIOUS_KEY:-}
  WEBMCP_RUNTIME_PREVIOUS_SECRET: ${WEBMCP_RUNTIME_PREVIOUS_SECRET:-}
  WEBMCP_RUNTIME_CLUSTER: redis://:${STORE_PASSWORD:?Set a password for the store}@store:6379/0
  WEBMCP_RUNTIME_PUBLIC_URL: https://${DOMAIN:?Set the public domain name}

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Containerfile
  restart: unless-stopped
  depends_on:
    store:
      condition: service_healthy
  networks: [frontend, backend]
  shm_size: 1gb
  security_opt:
    - seccomp=${SECCOMP_PROFILE:?Set the path of a seccomp profile that allows user namespaces}
  # Shutdown can take three times the `drain` setting, plus a few seconds.
  stop_grace_period: 2m

services:
  node1:
    <<: *node
    environment:
      <<: *settings
      WEBMCP_RUNTIME_NODE_URL: http://node1:8750
  node2:
    <<: *node
    environment:
      <<: *settings
      WEBMCP_RUNTIME_NODE_URL: http://node2:8750
  node3:
    <<: *node
    environment:
      <<: *settings
      WEBMCP_RUNTIME_NODE_URL: http://node3:8750

  store:
    image: redis:8
    command:
      - redis-server
      - --requirepass
      - ${STORE_PASSWORD}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${STORE_PASSWORD}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
    restart: unless-stopped
    networks: [backend]
    volumes: ["store:/data"]

  proxy:
    image: caddy:2
    environment:
      DOMAIN: ${DOMAIN}
    ports: ["80:80", "443:443"]
    restart: unless-stopped
    networks: [frontend]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]

networks:
  frontend:
  backend:
    internal: true

volumes:
  store:
  certificates:
