# An always-on member. See docs/always-on.md.
services:
  carrier:
    build: .
    init: true
    restart: unless-stopped
    environment:
      # Used at the first start alone: CODE@HOST:PORT, from `mesh invite`.
      MESH_INVITE: ${MESH_INVITE:-}
    ports:
      - "9101:9101"
    volumes:
      - data:/data

volumes:
  data:
