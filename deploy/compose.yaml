# Runs the App from what `stackgate setup --out deploy/stackgate-server` wrote. The container's user
# must own that folder: `sudo chown -R 10001 deploy/stackgate-server`.
name: stackgate

services:
  stackgate:
    build: ..
    restart: unless-stopped
    # Put your TLS proxy in front of this port.
    ports: ["127.0.0.1:8080:8080"]
    environment:
      STACKGATE_CONFIG: /etc/stackgate/server.yml
      # Passed on where they are set. On AWS, prefer the machine's own role.
      AWS_REGION:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
    volumes:
      - ./stackgate-server:/etc/stackgate:ro
      - data:/data
    read_only: true
    # Fetched commits are kept here.
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

volumes:
  data:
