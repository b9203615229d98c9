import type { Driver } from "./Driver.js"

/** The version of the sessions' tables, and so the number of scripts that each dialect has for them. */
export const formatVersion = 1

/** The first format. A released script never changes: a later format adds a script. */
export const createTables = ({ serial }: Driver["sql"]): string => `
  CREATE TABLE surefoot_sessions (
    number ${serial},
    id TEXT NOT NULL UNIQUE,
    length BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    followed BIGINT NOT NULL DEFAULT 0,
    status TEXT NOT NULL,
    agent TEXT NOT NULL,
    needs_person BIGINT NOT NULL,
    workspace TEXT,
    parent TEXT,
    owner TEXT,
    wake_at DOUBLE PRECISION,
    summary TEXT NOT NULL
  );
  CREATE INDEX surefoot_sessions_status ON surefoot_sessions (status, number);
  CREATE INDEX surefoot_sessions_agent ON surefoot_sessions (agent, number);
  CREATE INDEX surefoot_sessions_person ON surefoot_sessions (number) WHERE needs_person = 1;
  CREATE INDEX surefoot_sessions_workspace ON surefoot_sessions (workspace, number) WHERE workspace IS NOT NULL;
  CREATE INDEX surefoot_sessions_parent ON surefoot_sessions (parent, number) WHERE parent IS NOT NULL;
  CREATE INDEX surefoot_sessions_owner ON surefoot_sessions (owner, number) WHERE owner IS NOT NULL;
  CREATE INDEX surefoot_sessions_wake ON surefoot_sessions (wake_at) WHERE wake_at IS NOT NULL;

  CREATE TABLE surefoot_entries (
    session BIGINT NOT NULL REFERENCES surefoot_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (session, seq)
  );

  CREATE TABLE surefoot_inbox (
    id ${serial},
    session BIGINT NOT NULL REFERENCES surefoot_sessions ON DELETE CASCADE,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL
  );
  CREATE INDEX surefoot_inbox_session ON surefoot_inbox (session, id);

  CREATE TABLE surefoot_leases (
    fence ${serial},
    session TEXT NOT NULL UNIQUE,
    holder TEXT NOT NULL,
    process TEXT NOT NULL,
    expires_at BIGINT NOT NULL
  );
`

/**
 * The component `tenants`. It is apart from the summary, which a node of an earlier release replaces with one that has
 * no tenant. `tenant` is the key for the index, and `name` is the whole text as JSON.
 */
export const createTenants = `
  CREATE TABLE surefoot_tenants (
    number BIGINT PRIMARY KEY REFERENCES surefoot_sessions ON DELETE CASCADE,
    tenant TEXT NOT NULL,
    name TEXT NOT NULL
  );
  CREATE INDEX surefoot_tenants_tenant ON surefoot_tenants (tenant, number);
`

/**
 * Deletes some entries of the `sessions` that a subquery numbers, for a disk that has no room to delete all at once. A
 * session's `length` stays, so one that a crash leaves half removed counts as damaged, and never runs again.
 */
export const deleteLastEntries = (sessions: string, count: number): string =>
  `DELETE FROM surefoot_entries WHERE (session, seq) IN (
     SELECT session, seq FROM surefoot_entries WHERE session IN (${sessions}) ORDER BY session DESC, seq DESC LIMIT ${count})
   RETURNING seq`
