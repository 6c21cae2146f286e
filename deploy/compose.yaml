# Postrider with PostgreSQL, for an https proxy on the same host. It reads three values from .env beside this file:
#
#   PUBLIC_URL=https://mail.example.com
#   SECRET_KEY=...           # openssl rand -hex 32. Keep it with your backups.
#   DATABASE_PASSWORD=...    # openssl rand -hex 16
name: postrider

services:
  postrider:
    build: ..
    restart: unless-stopped
    # Longer than shutdown_timeout, so that a stop leaves no delivery in doubt.
    stop_grace_period: 60s
    ports: ["127.0.0.1:8725:8725"]
    environment:
      POSTRIDER_PUBLIC_URL: ${PUBLIC_URL:?}
      POSTRIDER_SECRET_KEY: ${SECRET_KEY:?}
      POSTRIDER_DATABASE_URL: postgres://postrider:${DATABASE_PASSWORD:?}@database/postrider
    depends_on:
      database: { condition: service_healthy }

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: postrider
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postrider"]
      interval: 2s
      retries: 30

volumes:
  database:
