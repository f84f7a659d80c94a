# Seatrial in production. docs/deploying.md says how to fill in .env, and what has been tested.
name: seatrial

x-seatrial: &seatrial
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes:
    - data:/var/lib/seatrial
  env_file: .env
  environment:
    DATABASE_URL: postgres://seatrial:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/seatrial
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SEATRIAL_SECRET_KEY: ${SEATRIAL_SECRET_KEY:?set it in .env}
    SEATRIAL_ALLOWED_HOSTS: ${SEATRIAL_ALLOWED_HOSTS:?set it in .env}
    SEATRIAL_HTTPS: ${SEATRIAL_HTTPS:-1}
    # The port is published on loopback, so a proxy on the host arrives from Docker's gateway.
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12,192.168.0.0/16}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 2m

services:
  web:
    <<: *seatrial
    command: [seatrial, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:${SEATRIAL_PORT:-8000}:8000
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, sys; web = http.client.HTTPConnection("127.0.0.1", 8000, timeout=10);
          web.request("GET", "/healthz"); sys.exit(web.getresponse().status != 200)

  worker:
    <<: *seatrial
    command: [seatrial, worker]
    deploy:
      replicas: ${SEATRIAL_WORKERS:-2}
    stop_grace_period: 2m
    volumes:
      - data:/var/lib/seatrial
      - type: bind
        source: ${SEATRIAL_SSH_DIR:?set it in .env}
        target: /home/seatrial/.ssh
        read_only: true
        bind: {create_host_path: false}
    tmpfs:
      - /tmp
      # An open connection is as good as the key, so these stay off the shared volume.
      - /var/lib/seatrial/ssh:uid=10001,gid=10001,mode=0700
    healthcheck:
      <<: *checked
      test: [CMD, seatrial, doctor, --only, workers, --here]

  beat:
    <<: *seatrial
    command: [seatrial, beat]
    healthcheck:
      <<: *checked
      test: [CMD, seatrial, doctor, --only, beat, --here]

  postgres:
    image: postgres:17
    restart: unless-stopped
    # Each thread of a worker keeps a connection.
    command: [postgres, -c, max_connections=300]
    shm_size: 256m
    environment:
      POSTGRES_USER: seatrial
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, seatrial]
      interval: 5s
      start_period: 1m

  redis:
    image: redis:7.2
    restart: unless-stopped
    user: redis
    # It holds nothing that is worth keeping.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -qx PONG"]
      interval: 5s

volumes:
  data:
  postgres:
