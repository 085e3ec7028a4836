# With the shop's db and web this makes 20 containers on two networks, in three tiers.
x-process: &process
  image: shop-web
  restart: unless-stopped
  command: [sleep, "86400"]
x-server: &server
  <<: *process
  command: [httpd, -f, -p, "8080", -h, /etc]
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:8080/passwd"]
    interval: INTERVAL
    retries: 300

services:
  db:
    healthcheck: {interval: INTERVAL}
  cache:
    <<: *server
    scale: 2
    networks: [back]
  api:
    <<: *server
    scale: 4
    networks: [default, back]
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_healthy}
  worker:
    <<: *process
    scale: 12
    depends_on:
      db: {condition: service_healthy}
  web:
    depends_on:
      api: {condition: service_healthy}

networks:
  back:
