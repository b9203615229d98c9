# Build it from the repository's root: docker build -f examples/deploy/Dockerfile -t surefoot-node .

FROM node:22-bookworm-slim AS package
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json tsconfig.build.json ./
COPY scripts scripts
COPY src src
RUN npm pack && mv surefoot-*.tgz surefoot.tgz

FROM node:22-bookworm-slim
WORKDIR /app
COPY --from=package /source/surefoot.tgz ./
RUN npm install --ignore-scripts --no-audit --no-fund --cache .cache \
      ./surefoot.tgz effect@3 @effect/sql-pg@0.53 @effect/cluster@0.60 @effect/rpc@0.76 \
    && rm -r .cache
COPY examples/deploy/agents.mjs ./
USER node
ENV NODE_ENV=production
# The nodes' own port is left out: it must never be published.
EXPOSE 4747
HEALTHCHECK --interval=5s --timeout=4s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:4747/v1/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["node", "node_modules/surefoot/dist/cli/surefoot.js", "serve", "--agent", "agents.mjs", "--no-discovery", "--host", "0.0.0.0"]
