services:
  web:
    image: web
    command: [/bench, serve]
    stop_signal: SIGKILL
    depends_on: [worker]
  worker:
    image: database
    command: [sleep, "86400"]
    stop_signal: SIGKILL
    volumes: [data:/var/lib/postgresql]
volumes:
  data:
