/** SQL that copies a stored session `count` times, as `ID-1` and so on, for 1,000 owners. */
export const copies = (id, count, status) => `
  INSERT INTO surefoot_sessions (id, length, created_at, updated_at, status, agent, needs_person, owner, wake_at, summary)
  SELECT id || '-' || n, length, created_at, updated_at, '${status}', agent, needs_person, 'owner-' || n % 1000, wake_at + n,
    summary::jsonb || jsonb_build_object('session', id || '-' || n, 'owner', 'owner-' || n % 1000, 'status', '${status}')
  FROM surefoot_sessions, generate_series(1, ${count}) AS n WHERE id = '${id}';
  ANALYZE surefoot_sessions;`

/** SQL that gives those copies their entries. */
export const entriesOfCopies = (id) => `
  INSERT INTO surefoot_entries SELECT s.number, seq, checksum, body FROM surefoot_sessions s, surefoot_entries e
  WHERE s.id LIKE '${id}-%' AND e.session = (SELECT number FROM surefoot_sessions WHERE id = '${id}');
  ANALYZE surefoot_entries;`

/** What a server asks of its store, the index that each must use, and the most rows that it may read. */
export const lookups = (agent, session) => [
  ["the newest page", {}, "surefoot_sessions_pkey", 202],
  ["one session", { session }, "surefoot_sessions_id_key", 1],
  ["an owner's page", { owner: "owner-7" }, "surefoot_sessions_owner", 202],
  ["those that need a person", { needsPerson: true }, "surefoot_sessions_person", 10],
  ["a session's children", { parent: session }, "surefoot_sessions_parent", 10],
  ["those that failed", { status: "failed" }, "surefoot_sessions_status", 10],
  ["waking: crashed ones", { agent, status: "running", held: false }, "surefoot_leases_holder", 200],
  ["waking: due ones", { agent, dueBy: Date.now(), held: false }, "surefoot_sessions_wake", 200]
]

/** SQL that makes the copies of a running session held, by 50 nodes in turn. */
export const leasesOfCopies = (id, count) => `
  INSERT INTO surefoot_leases (session, holder, process, expires_at)
  SELECT '${id}-' || n, 'node-' || n % 50, repeat(md5((n % 50)::text), 3), 1e15 FROM generate_series(1, ${count}) AS n;`
