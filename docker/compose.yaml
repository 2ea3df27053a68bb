# One shared server and the four tutorial cases, on a network that reaches nothing else:
#   PCGBANDIT_USER=$(id -u):$(id -g) docker compose -f docker/compose.yaml up --build
# docs/docker.md lists the variables.

x-common: &common
  image: ${PCGBANDIT_IMAGE:-pcgbandit}
  pull_policy: never # The service `keys` builds it.
  user: ${PCGBANDIT_USER:-1000:1000}
  init: true
  userns_mode: host # The results must be the user's, also where the engine shifts user ids.
  security_opt: ["label=disable"] # SELinux would keep it from /runs.
  networks: [private]
  dns: [127.0.0.1] # While the server is down, its name must not be looked up outside.

x-runs: &runs ${PCGBANDIT_RUNS:-../runs}:/runs

# Each case is a group of its own, so its next run starts from what this one has learned.
x-case: &case
  <<: *common
  entrypoint:
    - sh
    - -c
    - >-
      PCGBANDIT_GROUP="$$0" exec pcgbandit run "$$0"
      --output "/runs/$$0-$$(date +%Y%m%d-%H%M%S)" ${PCGBANDIT_OPTIONS:-}
  environment:
    USER: pcgbandit
    PCGBANDIT_SERVER: tcp://server:5757
    PCGBANDIT_KEYS: /client/cases.key
    PCGBANDIT_AUDIT: ${PCGBANDIT_AUDIT:-}
  volumes: ["client:/client:ro", *runs]
  shm_size: 2g
  depends_on: [server]

services:
  # Makes the keys once, and gives the user the volumes, and /runs if Docker has just made it.
  keys:
    image: ${PCGBANDIT_IMAGE:-pcgbandit}
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: [PCGBANDIT_BASE_IMAGE]
    platform: linux/amd64
    network_mode: none
    userns_mode: host
    security_opt: ["label=disable"]
    volumes: ["server:/server", "client:/client", *runs]
    command:
      - sh
      - -ec
      - |
        pcgbandit keys /server/keys cases > /dev/null
        cp -p /server/keys/cases.key /client/
        chown -R "$$0" /server /client
        find /runs -maxdepth 0 -user root -empty -exec chown "$$0" {} +
      - ${PCGBANDIT_USER:-1000:1000}

  server:
    <<: *common
    hostname: server
    command: pcgbandit serve --address tcp://0.0.0.0:5757 --state /server/state --keys /server/keys
    volumes: ["server:/server"]
    restart: on-failure
    depends_on:
      keys: {condition: service_completed_successfully}

  box-turb: {<<: *case, command: boxTurb32}
  pitz-daily: {<<: *case, command: pitzDaily}
  stefan: {<<: *case, command: interStefanProblem}
  dam-break: {<<: *case, command: porousDamBreak}

networks:
  private: {internal: true}

volumes:
  server:
  client:
