# An ordinary compose project, which knows nothing of Bulkhead. Run ./prepare.sh once first.
x-database: &database
  PGUSER: shop
  PGDATABASE: shop
  PGPASSWORD: ${DB_PASSWORD:?run ./prepare.sh}

services:
  db:
    build: db
    restart: unless-stopped
    environment: *database
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 1s
      timeout: 30s
      retries: 300

  web:
    build: web
    environment:
      <<: *database
      PGHOST: db
    volumes:
      - ./web/www:/www:ro
    ports:
      - ${SHOP_PORT:-8080}:8080
    depends_on:
      db:
        condition: service_healthy

volumes:
  data:
