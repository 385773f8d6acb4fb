# See docs/operating.md. Each secret comes from the environment.
name: rsi

x-rsi: &rsi
  build: .
  restart: unless-stopped
  init: true
  logging: &logging {driver: local}  # it rotates, and Docker's default does not
  env_file: [{path: secrets.env, required: false}]  # models' keys, GITHUB_TOKEN, webhooks
  volumes:
    - ${RSI_PROJECT:?the folder that holds your agents}:/srv/project:ro
    - models:/home/rsi/.cache
  environment: &environment
    RSI_DATABASE_URL: postgresql://rsi:${POSTGRES_PASSWORD:?}@postgres/rsi
    RSI_BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis/0
    RSI_REDACTION_KEY: ${RSI_REDACTION_KEY?a secret, or empty for a store that was made with none}
    RSI_AGENTS: ${RSI_AGENTS:-}
    RSI_CODE_SERVER: code:4000
    RSI_PAGES_URL: http://127.0.0.1:3001
    RSI_WEBSERVER_URL: http://127.0.0.1:3000
  depends_on: &stores
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-health: &health
  interval: 60s
  timeout: 30s
  retries: 3
  start_period: 120s

x-after-code: &after-code
  <<: *stores
  code: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    user: postgres
    logging: *logging
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: rsi
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]  # for `rsi` on this machine
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {<<: *health, test: [CMD, pg_isready, --host, 127.0.0.1, --username, rsi]}

  redis:
    image: redis:7
    user: redis
    logging: *logging
    restart: unless-stopped
    # Steps' results show users' text, which stays in the file until that is rewritten.
    command: >-
      sh -c 'exec redis-server --requirepass "$$REDISCLI_AUTH" --save "" --appendonly yes
      --auto-aof-rewrite-min-size 0 --auto-aof-rewrite-percentage 10'
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes: [redis:/data]
    healthcheck: {<<: *health, test: [CMD-SHELL, redis-cli ping | grep PONG]}

  code:
    <<: *rsi
    command: rsi serve code --host 0.0.0.0 --port 4000
    healthcheck: {<<: *health, test: rsi serve code --port 4000 --check}

  webserver:
    <<: *rsi
    command: rsi serve webserver --host 0.0.0.0 --port 3000
    ports: ["127.0.0.1:3000:3000"]
    depends_on: *after-code
    healthcheck: {<<: *health, test: "curl -fsS http://127.0.0.1:3000/server_info"}

  daemon:
    <<: *rsi
    command: rsi serve daemon
    depends_on: *after-code
    healthcheck: {<<: *health, test: rsi serve daemon --check}

  worker:
    <<: *rsi
    command: rsi serve worker
    deploy: {replicas: 4}
    healthcheck: {<<: *health, test: rsi serve worker --check}

  pages:
    <<: *rsi
    command: rsi ui --pages-only --host 0.0.0.0 --pages-port 3001
    environment:
      <<: *environment
      RSI_UI_TOKEN: ${RSI_UI_TOKEN:?}
    ports: ["127.0.0.1:3001:3001"]
    healthcheck: {<<: *health, test: "curl -fsS http://127.0.0.1:3001/health"}

  receiver:
    <<: *rsi
    command: rsi receive --host 0.0.0.0 --port 4318
    environment:
      <<: *environment
      RSI_RECEIVER_TOKEN: ${RSI_RECEIVER_TOKEN:?}
    ports: ["127.0.0.1:4318:4318"]
    healthcheck: {<<: *health, test: "curl -fsS http://127.0.0.1:4318/health"}

volumes:
  postgres:
  redis:
  models:
