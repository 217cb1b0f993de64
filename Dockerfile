# An always-on member, which carries sealed mail for laptops that are shut. See docs/always-on.md.
FROM python:3.13-slim

COPY requirements.lock /src/
RUN pip install --no-cache-dir --require-hashes --requirement /src/requirements.lock
COPY pyproject.toml README.md LICENSE /src/
COPY mesh /src/mesh
COPY mcp_node /src/mcp_node
RUN pip install --no-cache-dir --no-deps /src

RUN useradd --create-home mesh && install --directory --owner mesh --mode 700 /data
USER mesh
ENV MESH_HOME=/data MESH_DEVICE=carrier MESH_MDNS=0
VOLUME /data
EXPOSE 9101

CMD ["mesh", "up", "--foreground"]
