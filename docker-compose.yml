# Two servers on one Redis, for this machine only: http://127.0.0.1:7420 and :7421.
x-server: &server
  build: .
  environment:
    LEASEHOLD_REDIS_URL: redis://redis:6379
    # Replace this with LEASEHOLD_ADMIN_KEY or LEASEHOLD_KEYS_FILE before publishing the ports wider.
    LEASEHOLD_NO_AUTH: "true"
  depends_on: [redis]
  restart: unless-stopped

services:
  redis:
    image: redis:8
    # It has no password, so its port is not published.
    command: redis-server --appendonly yes --maxmemory-policy noeviction --protected-mode no
    volumes: ["redis:/data"]
    restart: unless-stopped
  server-1:
    <<: *server
    ports: ["127.0.0.1:7420:7420"]
  server-2:
    <<: *server
    ports: ["127.0.0.1:7421:7420"]

volumes:
  redis:
