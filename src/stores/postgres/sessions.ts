import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Lease } from "../sql/Leases.js"
import { filterColumns, filterValues, tenantValues } from "../sql/rows.js"
import type { Append, Dialect, AppendResult } from "../sql/SqlStore.js"
import { createTables, createTenants } from "../sql/tables.js"
import { pgChannel } from "./notifications.js"
import type { PostgresDriver } from "./PostgresDriver.js"

/** What differs between the two functions that append. */
interface AppendFunction {
  readonly name: string
  readonly parameters: string
  readonly last: string
  readonly result: string
}

/**
 * An append as one round trip, with plans that the server keeps. Its first statement locks the lease, so a takeover
 * either waits and then reads these entries, or has happened and refuses them. `appends` turns away the first copy of a
 * repeated append, should the network deliver it after later ones.
 */
const appendFunction = ({ name, parameters, last, result }: AppendFunction) => `
  CREATE FUNCTION ${name}(
    _fence BIGINT, _holder TEXT, _append BIGINT, _after BIGINT, _bodies TEXT[], _checksums BIGINT[], _ack BIGINT[],
    _sync BOOLEAN, _time BIGINT, _summary TEXT, _status TEXT, _agent TEXT, _needs_person BIGINT, _workspace TEXT,
    _parent TEXT, _owner TEXT, _wake_at DOUBLE PRECISION${parameters}
  ) RETURNS TEXT LANGUAGE plpgsql AS $$
  DECLARE
    _id TEXT; _number BIGINT; _stored BIGINT; _followed BIGINT;
    _length BIGINT := _after + cardinality(_bodies);
  BEGIN
    UPDATE surefoot_leases SET appends = _append WHERE fence = _fence AND holder = _holder AND appends <= _append
    RETURNING session INTO _id;
    IF NOT FOUND THEN RETURN 'lost'; END IF;

    SELECT number, length INTO _number, _stored FROM surefoot_sessions WHERE id = _id;
    _stored := coalesce(_stored, 0);
    IF _after > _stored THEN RETURN 'gap'; END IF;
    IF _number IS NULL THEN
      INSERT INTO surefoot_sessions (id, length, created_at, updated_at, summary, ${filterColumns})
      VALUES (_id, _length, _time, _time, _summary, _status, _agent, _needs_person, _workspace, _parent, _owner, _wake_at)
      RETURNING number INTO _number;
    ELSE
      UPDATE surefoot_sessions SET (length, updated_at, summary, ${filterColumns}) =
        (greatest(length, _length), _time, _summary, _status, _agent, _needs_person, _workspace, _parent, _owner, _wake_at)
      WHERE number = _number RETURNING followed INTO _followed;
    END IF;

    INSERT INTO surefoot_entries SELECT _number, _after + place, checksum, body
    FROM unnest(_checksums, _bodies) WITH ORDINALITY AS given (checksum, body, place) WHERE _after + place > _stored;
    IF cardinality(_ack) > 0 THEN DELETE FROM surefoot_inbox WHERE session = _number AND id = ANY (_ack); END IF;

    ${last}
    IF _sync AND current_setting('synchronous_commit') = 'off' THEN
      PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN ${result};
  END $$;
`

/** Nodes of the first release call this one. */
const createAppend = `
  ALTER TABLE surefoot_leases ADD COLUMN appends BIGINT NOT NULL DEFAULT 0;
${appendFunction({
  name: "surefoot_append",
  parameters: "",
  last: `-- Commits that notify go one at a time across the server, so only a followed session pays for it.
    IF _followed = 1 THEN PERFORM pg_notify('${pgChannel}', 'entries ' || _id); END IF;`,
  result: "'stored'"
})}`

/** This one keeps the tenant, and leaves it to its caller to notify. */
const createAppend2 = appendFunction({
  name: "surefoot_append_2",
  parameters: ", _tenant TEXT, _name TEXT",
  last: `IF _tenant IS NOT NULL THEN
      INSERT INTO surefoot_tenants VALUES (_number, _tenant, _name) ON CONFLICT DO NOTHING;
    END IF;`,
  result: "CASE WHEN _followed = 1 THEN 'followed' ELSE 'stored' END"
})

/**
 * Every server looks for crashed sessions all the time, so that must not cost more for each session that runs well. One
 * that has crashed has a lease whose holder has lapsed, or has none and is in this table.
 */
const createAbandoned = `
  CREATE INDEX surefoot_leases_holder ON surefoot_leases (holder, fence);
  CREATE TABLE surefoot_abandoned (session TEXT PRIMARY KEY REFERENCES surefoot_sessions (id) ON DELETE CASCADE);

  CREATE FUNCTION surefoot_track() RETURNS TRIGGER LANGUAGE plpgsql AS $$
  BEGIN
    IF TG_TABLE_NAME = 'surefoot_sessions' THEN
      INSERT INTO surefoot_abandoned SELECT NEW.id WHERE NOT EXISTS (SELECT FROM surefoot_leases WHERE session = NEW.id);
    ELSIF TG_OP = 'INSERT' THEN
      DELETE FROM surefoot_abandoned WHERE session = NEW.session;
    ELSE
      INSERT INTO surefoot_abandoned SELECT id FROM surefoot_sessions WHERE id = OLD.session AND status = 'running'
      ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
  END $$;

  CREATE TRIGGER surefoot_track AFTER INSERT OR DELETE ON surefoot_leases FOR EACH ROW EXECUTE FUNCTION surefoot_track();
  CREATE TRIGGER surefoot_track AFTER INSERT ON surefoot_sessions FOR EACH ROW WHEN (NEW.status = 'running')
    EXECUTE FUNCTION surefoot_track();
`

/** A skip scan over holders. A holder renews all its leases at once, so only its oldest is checked. */
const holders = (hasExpired: string) => {
  const oldest = (where: string) =>
    `SELECT holder, process, expires_at FROM surefoot_leases ${where} ORDER BY holder, fence LIMIT 1`
  return `WITH RECURSIVE found AS (
      (${oldest("")}) UNION ALL SELECT later.* FROM found, LATERAL (${oldest("WHERE holder > found.holder")}) later)
    SELECT holder, process, ${hasExpired} AS expired FROM found`
}

// As an array, the candidates are found first, whatever the statistics say of so changeable a table.
const mayHaveCrashed = `= ANY (ARRAY(
  SELECT session FROM surefoot_abandoned
  UNION ALL SELECT session FROM surefoot_leases WHERE holder = ANY (ARRAY(SELECT json_array_elements_text(?)))))`

// JSON text holds no line break, so one can part the entries.
const callAppend = `SELECT surefoot_append_2(?, ?, ?, ?, string_to_array(?, chr(10))${", ?".repeat(14)}) AS outcome`

export const dialectOf = (driver: PostgresDriver): Dialect => {
  let appends = 0
  const latest = new WeakMap<Lease, Fiber.Fiber<unknown, unknown>>()
  const send = ({ ack, after, entries, lease, listed, summary, sync, time }: Append) =>
    driver.repeatable<{ outcome: AppendResult | "followed" }>(callAppend, [
      lease.fence,
      lease.holder,
      ++appends,
      after,
      entries.map(({ body }) => body).join("\n"),
      `{${entries.map(({ checksum }) => checksum).join()}}`,
      `{${ack.join()}}`,
      Number(sync),
      time,
      listed,
      ...filterValues(summary),
      ...(summary.tenant === undefined ? [null, null] : tenantValues(summary.tenant))
    ])
  return {
    migrations: {
      sessions: [createTables(driver.sql) + createAppend + createAbandoned],
      tenants: [createTenants + createAppend2]
    },
    holders,
    mayHaveCrashed,
    append: (request) =>
      Effect.suspend(() => {
        // A pool keeps no order, and an append whose caller was interrupted may still be on its way.
        const before = latest.get(request.lease) ?? Fiber.void
        const sent = Effect.map(send(request), ([row]): AppendResult => {
          if (row?.outcome !== "followed") return row?.outcome ?? "lost"
          driver.announceSoon(`entries ${request.lease.key}`)
          return "stored"
        })
        const fiber = Effect.runFork(Effect.zipRight(Fiber.await(before), sent))
        latest.set(request.lease, fiber)
        return Effect.flatten(Fiber.await(fiber))
      }),
    follow: (number) =>
      driver.repeatable("UPDATE surefoot_sessions SET followed = 1 WHERE number = ? AND followed = 0", [number]),
    forUpdate: "FOR NO KEY UPDATE"
  }
}
