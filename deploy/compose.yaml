# A fleet on one machine. Fill in .env from .env.example, then: docker compose up --build --detach
# Every port is published on 127.0.0.1 only.
name: turnwheel

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-turnwheel: &turnwheel
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  depends_on:
    redis: {condition: service_healthy}

x-redis-settings: &redis-settings
  TURNWHEEL_REDIS_URL: redis://redis:6379/0
  TURNWHEEL_REDIS_PASSWORD: &redis-password ${REDIS_PASSWORD:?set it in .env}

x-probe-timing: &probe-timing
  interval: 15s
  timeout: 5s
  start_period: 60s

# The image has no curl.
x-fetch: &fetch import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])

services:
  redis:
    <<: *confined
    image: redis:7.2-bookworm
    user: redis
    command:
      - redis-server
      - --port
      - "6379"
      - --dir
      - /data
      - --requirepass
      - *redis-password
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
      - --lazyfree-lazy-expire
      - "yes"
      # Half of mem_limit. The rest is for the fork that rewrites the log, and for admitted turns to finish.
      - --maxmemory
      - 1gb
    mem_limit: 2g
    environment:
      REDISCLI_AUTH: *redis-password
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *probe-timing
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]
      interval: 2s

  archive:
    <<: *confined
    # Another major version cannot read the volume.
    image: postgres:17-bookworm
    user: postgres
    command: [postgres, --port=5432, --listen_addresses=*, --max_connections=200, --shared_buffers=256MB]
    deploy: {replicas: "${ARCHIVE_REPLICAS:-1}"}
    mem_limit: 1g
    shm_size: 256m
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: turnwheel
      PGUSER: turnwheel
      PGDATA: /var/lib/postgresql/data/archive
      # It is read only when the volume is new.
      POSTGRES_PASSWORD: &archive-password ${ARCHIVE_PASSWORD:?set it in .env}
    expose: ["5432"]
    volumes: ["archive:/var/lib/postgresql/data"]
    healthcheck:
      <<: *probe-timing
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432]
      interval: 2s

  worker:
    <<: *turnwheel
    depends_on:
      redis: {condition: service_healthy}
      archive: {condition: service_healthy, required: false}
    command:
      - turnwheel
      - worker
      - ${TOOLS_MODULE:-example_tools}:runtime
      - --metrics-host=0.0.0.0
      - --metrics-port=9100
    deploy: {replicas: 2}
    expose: ["9100"]
    # Longer than TURNWHEEL_GRACE_SECONDS, which should cover your longest tool timeout.
    stop_grace_period: 330s
    environment:
      <<: *redis-settings
      TURNWHEEL_ARCHIVE_URL: ${TURNWHEEL_ARCHIVE_URL-postgresql://turnwheel@archive:5432/turnwheel}
      TURNWHEEL_ARCHIVE_PASSWORD: *archive-password
      TURNWHEEL_GRACE_SECONDS: "300"
      # Those without a value are passed on from .env or the shell, if they are set there.
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      XAI_API_KEY:
      XAI_BASE_URL:
      GEMINI_API_KEY:
      GOOGLE_GEMINI_BASE_URL:
      TURNWHEEL_WEBHOOK_URL:
      TURNWHEEL_WEBHOOK_SECRET:
      # Never give these a default: a worker's value replaces the one that the fleet has.
      TURNWHEEL_TURN_RETENTION_SECONDS:
      TURNWHEEL_SESSION_RETENTION_SECONDS:
      TURNWHEEL_ARCHIVE_AFTER_SECONDS:
      TURNWHEEL_ARCHIVE_RETENTION_SECONDS:
      TURNWHEEL_MAX_BACKLOG:
      TURNWHEEL_RATE_LIMITS:
    healthcheck:
      <<: *probe-timing
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9100/readyz"]

  gateway:
    <<: *turnwheel
    command: [turnwheel, serve, --host=0.0.0.0, --port=8000]
    mem_limit: 1g
    environment:
      <<: *redis-settings
      TURNWHEEL_API_TOKENS: ${TURNWHEEL_API_TOKENS:?set it in .env}
      TURNWHEEL_APPROVER_TOKENS:
      TURNWHEEL_TENANT_TOKENS:
      TURNWHEEL_TENANT_APPROVER_TOKENS:
      TURNWHEEL_FLOWER_URL: ${TURNWHEEL_FLOWER_URL:-http://127.0.0.1:5555}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *probe-timing
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8000/readyz"]

  flower:
    <<: *turnwheel
    command:
      - celery
      - --app=${TOOLS_MODULE:-example_tools}
      - flower
      - --address=0.0.0.0
      - --port=5555
      - --max-tasks=10000
      - --max-workers=1000
      - --purge-offline-workers=300
    mem_limit: 512m
    environment:
      <<: *redis-settings
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *probe-timing
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:5555/healthcheck"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/turnwheel.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/turnwheel.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/turnwheel.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/turnwheel.json:ro
      - grafana:/var/lib/grafana

volumes:
  redis:
  archive:
  prometheus:
  grafana:
