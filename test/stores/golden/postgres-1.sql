--
-- PostgreSQL database dump
--


-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: vector; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;


--
-- Name: EXTENSION vector; Type: COMMENT; Schema: -; Owner: -
--

COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';


--
-- Name: surefoot_append(bigint, text, bigint, bigint, text[], bigint[], bigint[], boolean, bigint, text, text, text, bigint, text, text, text, double precision); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.surefoot_append(_fence bigint, _holder text, _append bigint, _after bigint, _bodies text[], _checksums bigint[], _ack bigint[], _sync boolean, _time bigint, _summary text, _status text, _agent text, _needs_person bigint, _workspace text, _parent text, _owner text, _wake_at double precision) RETURNS text
    LANGUAGE plpgsql
    AS $$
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
      INSERT INTO surefoot_sessions (id, length, created_at, updated_at, summary, status, agent, needs_person, workspace, parent, owner, wake_at)
      VALUES (_id, _length, _time, _time, _summary, _status, _agent, _needs_person, _workspace, _parent, _owner, _wake_at)
      RETURNING number INTO _number;
    ELSE
      UPDATE surefoot_sessions SET (length, updated_at, summary, status, agent, needs_person, workspace, parent, owner, wake_at) =
        (greatest(length, _length), _time, _summary, _status, _agent, _needs_person, _workspace, _parent, _owner, _wake_at)
      WHERE number = _number RETURNING followed INTO _followed;
    END IF;

    INSERT INTO surefoot_entries SELECT _number, _after + place, checksum, body
    FROM unnest(_checksums, _bodies) WITH ORDINALITY AS given (checksum, body, place) WHERE _after + place > _stored;
    IF cardinality(_ack) > 0 THEN DELETE FROM surefoot_inbox WHERE session = _number AND id = ANY (_ack); END IF;

    -- Commits that notify go one at a time across the server, so only a followed session pays for it.
    IF _followed = 1 THEN PERFORM pg_notify('surefoot', 'entries ' || _id); END IF;
    IF _sync AND current_setting('synchronous_commit') = 'off' THEN
      PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN 'stored';
  END $$;


--
-- Name: surefoot_track(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.surefoot_track() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: surefoot_abandoned; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_abandoned (
    session text NOT NULL
);


--
-- Name: surefoot_bus_groups; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_bus_groups (
    topic text NOT NULL,
    name text NOT NULL,
    done bigint NOT NULL,
    holder text,
    expires_at bigint NOT NULL
);


--
-- Name: surefoot_bus_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_bus_keys (
    topic text NOT NULL,
    key text NOT NULL,
    reply text,
    expires_at bigint NOT NULL
);


--
-- Name: surefoot_bus_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_bus_messages (
    topic text NOT NULL,
    seq bigint NOT NULL,
    key text,
    body text NOT NULL
);


--
-- Name: surefoot_bus_topics; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_bus_topics (
    topic text NOT NULL,
    last bigint NOT NULL
);


--
-- Name: surefoot_entries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_entries (
    session bigint NOT NULL,
    seq bigint NOT NULL,
    checksum bigint NOT NULL,
    body text NOT NULL
);


--
-- Name: surefoot_inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_inbox (
    id bigint NOT NULL,
    session bigint NOT NULL,
    checksum bigint NOT NULL,
    body text NOT NULL
);


--
-- Name: surefoot_inbox_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_inbox ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: surefoot_leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_leases (
    fence bigint NOT NULL,
    session text NOT NULL,
    holder text NOT NULL,
    process text NOT NULL,
    expires_at bigint NOT NULL,
    appends bigint DEFAULT 0 NOT NULL
);


--
-- Name: surefoot_leases_fence_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_leases ALTER COLUMN fence ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_leases_fence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: surefoot_memory_facts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_facts (
    number bigint NOT NULL,
    scope bigint NOT NULL,
    id text NOT NULL,
    embedded bigint NOT NULL,
    text text NOT NULL
);


--
-- Name: surefoot_memory_facts_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_memory_facts ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_memory_facts_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: surefoot_memory_forgotten; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_forgotten (
    scope bigint NOT NULL,
    id text NOT NULL
);


--
-- Name: surefoot_memory_links; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_links (
    source bigint NOT NULL,
    target bigint NOT NULL
);


--
-- Name: surefoot_memory_scopes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_scopes (
    number bigint NOT NULL,
    name text NOT NULL,
    facts bigint NOT NULL,
    last bigint NOT NULL,
    embedder text,
    width bigint
);


--
-- Name: surefoot_memory_scopes_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_memory_scopes ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_memory_scopes_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: surefoot_memory_vectors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_vectors (
    number bigint NOT NULL,
    vector public.vector NOT NULL
);


--
-- Name: surefoot_memory_words; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_memory_words (
    number bigint NOT NULL,
    words tsvector NOT NULL
);


--
-- Name: surefoot_pools; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_pools (
    name text NOT NULL,
    tokens double precision NOT NULL,
    cost double precision NOT NULL,
    calls double precision NOT NULL
);


--
-- Name: surefoot_reservations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_reservations (
    id text NOT NULL,
    pool text NOT NULL,
    tokens double precision NOT NULL,
    cost double precision NOT NULL,
    calls double precision NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: surefoot_sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_sessions (
    number bigint NOT NULL,
    id text NOT NULL,
    length bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    followed bigint DEFAULT 0 NOT NULL,
    status text NOT NULL,
    agent text NOT NULL,
    needs_person bigint NOT NULL,
    workspace text,
    parent text,
    owner text,
    wake_at double precision,
    summary text NOT NULL
);


--
-- Name: surefoot_sessions_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_sessions ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_sessions_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: surefoot_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_versions (
    component text NOT NULL,
    version bigint NOT NULL
);


--
-- Name: surefoot_workspace_blobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_blobs (
    workspace bigint NOT NULL,
    hash text NOT NULL,
    bytes bytea NOT NULL
);


--
-- Name: surefoot_workspace_changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_changes (
    workspace bigint NOT NULL,
    version bigint NOT NULL,
    path text NOT NULL,
    kind text,
    mode bigint NOT NULL,
    content text NOT NULL,
    size bigint NOT NULL
);


--
-- Name: surefoot_workspace_claims; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_claims (
    workspace bigint NOT NULL,
    hash text NOT NULL,
    session text NOT NULL
);


--
-- Name: surefoot_workspace_drafts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_drafts (
    workspace bigint NOT NULL,
    session text NOT NULL,
    base bigint NOT NULL,
    mode text NOT NULL,
    turn bigint,
    nonce text NOT NULL,
    holder text NOT NULL
);


--
-- Name: surefoot_workspace_edits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_edits (
    workspace bigint NOT NULL,
    session text NOT NULL,
    path text NOT NULL,
    kind text,
    mode bigint NOT NULL,
    content text NOT NULL,
    size bigint NOT NULL
);


--
-- Name: surefoot_workspace_rights; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_rights (
    workspace bigint NOT NULL,
    actor text NOT NULL,
    level text NOT NULL
);


--
-- Name: surefoot_workspace_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspace_versions (
    workspace bigint NOT NULL,
    version bigint NOT NULL,
    at bigint NOT NULL,
    origin text NOT NULL,
    changes bigint NOT NULL,
    actor text,
    session text,
    turn bigint,
    restored bigint
);


--
-- Name: surefoot_workspaces; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.surefoot_workspaces (
    id bigint NOT NULL,
    name text,
    version bigint NOT NULL,
    at bigint NOT NULL
);


--
-- Name: surefoot_workspaces_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.surefoot_workspaces ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.surefoot_workspaces_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: surefoot_abandoned; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_abandoned (session) FROM stdin;
crashed
\.


--
-- Data for Name: surefoot_bus_groups; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_bus_groups (topic, name, done, holder, expires_at) FROM stdin;
\.


--
-- Data for Name: surefoot_bus_keys; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_bus_keys (topic, key, reply, expires_at) FROM stdin;
notes	one	\N	1799157306520
\.


--
-- Data for Name: surefoot_bus_messages; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_bus_messages (topic, seq, key, body) FROM stdin;
notes	1	one	"first"
\.


--
-- Data for Name: surefoot_bus_topics; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_bus_topics (topic, last) FROM stdin;
notes	1
\.


--
-- Data for Name: surefoot_entries; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_entries (session, seq, checksum, body) FROM stdin;
1	1	1577677809	{"seq":1,"v":1,"at":1798552506435,"fact":{"_tag":"SessionStarted","nonce":"ae023ace-e5ba-4f68-80ae-87ff5811a9fd"}}
1	2	1788000629	{"seq":2,"v":1,"at":1798552506435,"fact":{"_tag":"TurnStarted","agent":"agent","input":[{"type":"text","text":"+pay"}]}}
1	3	2994988804	{"seq":3,"v":1,"at":1798552506436,"fact":{"_tag":"Prepared"}}
1	4	4474163	{"seq":4,"v":1,"at":1798552506463,"fact":{"_tag":"Replied","content":[{"type":"call","id":"call00001","name":"pay","input":{}}],"model":"scripted","finish":"calls","usage":{"inputTokens":0,"outputTokens":0,"cachedTokens":0,"cacheWriteTokens":0,"reasoningTokens":0},"cost":null}}
1	5	3847513524	{"seq":5,"v":1,"at":1798552506473,"fact":{"_tag":"CallStarted","call":"call00001","once":true}}
1	6	3441615843	{"seq":6,"v":1,"at":1798552506477,"fact":{"_tag":"CallEnded","call":"call00001","output":"pay","isError":false}}
1	7	7676431	{"seq":7,"v":1,"at":1798552506486,"fact":{"_tag":"Replied","content":[{"type":"text","text":"pay"}],"model":"scripted","finish":"stop","usage":{"inputTokens":0,"outputTokens":0,"cachedTokens":0,"cacheWriteTokens":0,"reasoningTokens":0},"cost":null}}
1	8	558881036	{"seq":8,"v":1,"at":1798552506488,"fact":{"_tag":"TurnEnded","status":"completed","output":"pay"}}
2	1	81262991	{"seq":1,"v":1,"at":1798552506547,"fact":{"_tag":"SessionStarted","nonce":"f0354965-4f56-4349-b6cc-276178a3403a"}}
2	2	2657806224	{"seq":2,"v":1,"at":1798552506547,"fact":{"_tag":"TurnStarted","agent":"agent","input":[{"type":"text","text":"+refund"}]}}
2	3	1782677449	{"seq":3,"v":1,"at":1798552506547,"fact":{"_tag":"Prepared"}}
2	4	3952235350	{"seq":4,"v":1,"at":1798552506549,"fact":{"_tag":"Replied","content":[{"type":"call","id":"call00001","name":"refund","input":{}}],"model":"scripted","finish":"calls","usage":{"inputTokens":0,"outputTokens":0,"cachedTokens":0,"cacheWriteTokens":0,"reasoningTokens":0},"cost":null}}
2	5	792286933	{"seq":5,"v":1,"at":1798552506550,"fact":{"_tag":"Requested","request":{"request":"call00001","kind":"approval","call":"call00001","name":"refund","input":{}},"holder":"call00001"}}
2	6	2462604484	{"seq":6,"v":1,"at":1798552506553,"fact":{"_tag":"TurnEnded","status":"suspended","error":{"_tag":"Suspended","requests":[{"request":"call00001","kind":"approval","call":"call00001","name":"refund","input":{}}],"message":"Session waits waits for call00001 (approval, refund).","remedy":"Resume the session with answers to its requests, from any process and at any time.","retryable":false}}}
3	1	531765439	{"seq":1,"v":1,"at":1798552506570,"fact":{"_tag":"SessionStarted","nonce":"59bbe108-b34d-46ec-803e-ea3fc5a2c807"}}
3	2	2353675165	{"seq":2,"v":1,"at":1798552506570,"fact":{"_tag":"TurnStarted","agent":"agent","input":[{"type":"text","text":"+wire"}]}}
3	3	3699790700	{"seq":3,"v":1,"at":1798552506570,"fact":{"_tag":"Prepared"}}
3	4	3682420458	{"seq":4,"v":1,"at":1798552506572,"fact":{"_tag":"Replied","content":[{"type":"call","id":"call00001","name":"wire","input":{}}],"model":"scripted","finish":"calls","usage":{"inputTokens":0,"outputTokens":0,"cachedTokens":0,"cacheWriteTokens":0,"reasoningTokens":0},"cost":null}}
3	5	1706964818	{"seq":5,"v":1,"at":1798552506573,"fact":{"_tag":"CallStarted","call":"call00001","once":true}}
\.


--
-- Data for Name: surefoot_inbox; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_inbox (id, session, checksum, body) FROM stdin;
1	2	803220093	{"_tag":"Steer","input":[{"type":"text","text":"(Hurry.)"}],"turn":1}
\.


--
-- Data for Name: surefoot_leases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_leases (fence, session, holder, process, expires_at, appends) FROM stdin;
\.


--
-- Data for Name: surefoot_memory_facts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_facts (number, scope, id, embedded, text) FROM stdin;
16777217	1	cd416a1790cd8310	1	Ann likes tea.
16777218	1	b11ad53231570b42	1	Her boat is moored here.
\.


--
-- Data for Name: surefoot_memory_forgotten; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_forgotten (scope, id) FROM stdin;
\.


--
-- Data for Name: surefoot_memory_links; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_links (source, target) FROM stdin;
16777218	16777217
\.


--
-- Data for Name: surefoot_memory_scopes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_scopes (number, name, facts, last, embedder, width) FROM stdin;
1	user:ann	2	2	two-topics	3
\.


--
-- Data for Name: surefoot_memory_vectors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_vectors (number, vector) FROM stdin;
16777217	[0.6,0.8,0]
16777218	[0,0.09950372,0.9950372]
\.


--
-- Data for Name: surefoot_memory_words; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_memory_words (number, words) FROM stdin;
16777217	'ann':1 'like':2 'tea':3
16777218	'boat':2 'moor':4
\.


--
-- Data for Name: surefoot_pools; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_pools (name, tokens, cost, calls) FROM stdin;
team	8549	0	1
\.


--
-- Data for Name: surefoot_reservations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_reservations (id, pool, tokens, cost, calls, expires_at) FROM stdin;
\.


--
-- Data for Name: surefoot_sessions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_sessions (number, id, length, created_at, updated_at, followed, status, agent, needs_person, workspace, parent, owner, wake_at, summary) FROM stdin;
1	paid	8	1798552506443	1798552506488	0	completed	agent	0	\N	\N	\N	\N	{"session":"paid","status":"completed","agent":"agent","title":"+pay","needsPerson":false}
2	waits	6	1798552506547	1798552506553	0	suspended	agent	1	\N	\N	\N	\N	{"session":"waits","status":"suspended","agent":"agent","title":"+refund","needsPerson":true}
3	crashed	5	1798552506570	1798552506573	0	running	agent	0	\N	\N	\N	\N	{"session":"crashed","status":"running","agent":"agent","title":"+wire","needsPerson":false}
\.


--
-- Data for Name: surefoot_versions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_versions (component, version) FROM stdin;
sessions	1
bus	1
memory	1
workspaces	1
memory-vectors	1
pools	1
\.


--
-- Data for Name: surefoot_workspace_blobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_blobs (workspace, hash, bytes) FROM stdin;
1	0b6eb29672b53f43e87dc11fe2324de21680b606170eceff5136f880cd4892de	\\x6563686f20c3a90a
\.


--
-- Data for Name: surefoot_workspace_changes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_changes (workspace, version, path, kind, mode, content, size) FROM stdin;
1	1	link	link	511	run.sh	6
1	1	run.sh	file	448	0b6eb29672b53f43e87dc11fe2324de21680b606170eceff5136f880cd4892de	8
\.


--
-- Data for Name: surefoot_workspace_claims; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_claims (workspace, hash, session) FROM stdin;
\.


--
-- Data for Name: surefoot_workspace_drafts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_drafts (workspace, session, base, mode, turn, nonce, holder) FROM stdin;
\.


--
-- Data for Name: surefoot_workspace_edits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_edits (workspace, session, path, kind, mode, content, size) FROM stdin;
\.


--
-- Data for Name: surefoot_workspace_rights; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_rights (workspace, actor, level) FROM stdin;
1	bob	read
\.


--
-- Data for Name: surefoot_workspace_versions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspace_versions (workspace, version, at, origin, changes, actor, session, turn, restored) FROM stdin;
1	1	1798552506508	create	2	\N	\N	\N	\N
\.


--
-- Data for Name: surefoot_workspaces; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.surefoot_workspaces (id, name, version, at) FROM stdin;
1	site	1	1798552506494
\.


--
-- Name: surefoot_inbox_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_inbox_id_seq', 1, true);


--
-- Name: surefoot_leases_fence_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_leases_fence_seq', 3, true);


--
-- Name: surefoot_memory_facts_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_memory_facts_number_seq', 1, false);


--
-- Name: surefoot_memory_scopes_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_memory_scopes_number_seq', 1, true);


--
-- Name: surefoot_sessions_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_sessions_number_seq', 3, true);


--
-- Name: surefoot_workspaces_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.surefoot_workspaces_id_seq', 1, true);


--
-- Name: surefoot_abandoned surefoot_abandoned_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_abandoned
    ADD CONSTRAINT surefoot_abandoned_pkey PRIMARY KEY (session);


--
-- Name: surefoot_bus_groups surefoot_bus_groups_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_bus_groups
    ADD CONSTRAINT surefoot_bus_groups_pkey PRIMARY KEY (topic, name);


--
-- Name: surefoot_bus_keys surefoot_bus_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_bus_keys
    ADD CONSTRAINT surefoot_bus_keys_pkey PRIMARY KEY (topic, key);


--
-- Name: surefoot_bus_messages surefoot_bus_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_bus_messages
    ADD CONSTRAINT surefoot_bus_messages_pkey PRIMARY KEY (topic, seq);


--
-- Name: surefoot_bus_topics surefoot_bus_topics_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_bus_topics
    ADD CONSTRAINT surefoot_bus_topics_pkey PRIMARY KEY (topic);


--
-- Name: surefoot_entries surefoot_entries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_entries
    ADD CONSTRAINT surefoot_entries_pkey PRIMARY KEY (session, seq);


--
-- Name: surefoot_inbox surefoot_inbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_inbox
    ADD CONSTRAINT surefoot_inbox_pkey PRIMARY KEY (id);


--
-- Name: surefoot_leases surefoot_leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_leases
    ADD CONSTRAINT surefoot_leases_pkey PRIMARY KEY (fence);


--
-- Name: surefoot_leases surefoot_leases_session_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_leases
    ADD CONSTRAINT surefoot_leases_session_key UNIQUE (session);


--
-- Name: surefoot_memory_facts surefoot_memory_facts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_facts
    ADD CONSTRAINT surefoot_memory_facts_pkey PRIMARY KEY (number);


--
-- Name: surefoot_memory_facts surefoot_memory_facts_scope_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_facts
    ADD CONSTRAINT surefoot_memory_facts_scope_id_key UNIQUE (scope, id);


--
-- Name: surefoot_memory_forgotten surefoot_memory_forgotten_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_forgotten
    ADD CONSTRAINT surefoot_memory_forgotten_pkey PRIMARY KEY (scope, id);


--
-- Name: surefoot_memory_links surefoot_memory_links_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_links
    ADD CONSTRAINT surefoot_memory_links_pkey PRIMARY KEY (source, target);


--
-- Name: surefoot_memory_scopes surefoot_memory_scopes_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_scopes
    ADD CONSTRAINT surefoot_memory_scopes_name_key UNIQUE (name);


--
-- Name: surefoot_memory_scopes surefoot_memory_scopes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_scopes
    ADD CONSTRAINT surefoot_memory_scopes_pkey PRIMARY KEY (number);


--
-- Name: surefoot_memory_vectors surefoot_memory_vectors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_vectors
    ADD CONSTRAINT surefoot_memory_vectors_pkey PRIMARY KEY (number);


--
-- Name: surefoot_memory_words surefoot_memory_words_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_words
    ADD CONSTRAINT surefoot_memory_words_pkey PRIMARY KEY (number);


--
-- Name: surefoot_pools surefoot_pools_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_pools
    ADD CONSTRAINT surefoot_pools_pkey PRIMARY KEY (name);


--
-- Name: surefoot_reservations surefoot_reservations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_reservations
    ADD CONSTRAINT surefoot_reservations_pkey PRIMARY KEY (id);


--
-- Name: surefoot_sessions surefoot_sessions_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_sessions
    ADD CONSTRAINT surefoot_sessions_id_key UNIQUE (id);


--
-- Name: surefoot_sessions surefoot_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_sessions
    ADD CONSTRAINT surefoot_sessions_pkey PRIMARY KEY (number);


--
-- Name: surefoot_versions surefoot_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_versions
    ADD CONSTRAINT surefoot_versions_pkey PRIMARY KEY (component);


--
-- Name: surefoot_workspace_blobs surefoot_workspace_blobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_blobs
    ADD CONSTRAINT surefoot_workspace_blobs_pkey PRIMARY KEY (workspace, hash);


--
-- Name: surefoot_workspace_changes surefoot_workspace_changes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_changes
    ADD CONSTRAINT surefoot_workspace_changes_pkey PRIMARY KEY (workspace, version, path);


--
-- Name: surefoot_workspace_claims surefoot_workspace_claims_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_claims
    ADD CONSTRAINT surefoot_workspace_claims_pkey PRIMARY KEY (workspace, hash, session);


--
-- Name: surefoot_workspace_drafts surefoot_workspace_drafts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_drafts
    ADD CONSTRAINT surefoot_workspace_drafts_pkey PRIMARY KEY (workspace, session);


--
-- Name: surefoot_workspace_edits surefoot_workspace_edits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_edits
    ADD CONSTRAINT surefoot_workspace_edits_pkey PRIMARY KEY (workspace, session, path);


--
-- Name: surefoot_workspace_rights surefoot_workspace_rights_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_rights
    ADD CONSTRAINT surefoot_workspace_rights_pkey PRIMARY KEY (workspace, actor);


--
-- Name: surefoot_workspace_versions surefoot_workspace_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspace_versions
    ADD CONSTRAINT surefoot_workspace_versions_pkey PRIMARY KEY (workspace, version);


--
-- Name: surefoot_workspaces surefoot_workspaces_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspaces
    ADD CONSTRAINT surefoot_workspaces_name_key UNIQUE (name);


--
-- Name: surefoot_workspaces surefoot_workspaces_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_workspaces
    ADD CONSTRAINT surefoot_workspaces_pkey PRIMARY KEY (id);


--
-- Name: surefoot_bus_keys_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_bus_keys_expiry ON public.surefoot_bus_keys USING btree (topic, expires_at);


--
-- Name: surefoot_inbox_session; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_inbox_session ON public.surefoot_inbox USING btree (session, id);


--
-- Name: surefoot_leases_holder; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_leases_holder ON public.surefoot_leases USING btree (holder, fence);


--
-- Name: surefoot_memory_facts_unembedded; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_memory_facts_unembedded ON public.surefoot_memory_facts USING btree (number) WHERE (embedded = 0);


--
-- Name: surefoot_memory_links_target; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_memory_links_target ON public.surefoot_memory_links USING btree (target, source);


--
-- Name: surefoot_memory_words_terms; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_memory_words_terms ON public.surefoot_memory_words USING gin (words);


--
-- Name: surefoot_reservations_pool; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_reservations_pool ON public.surefoot_reservations USING btree (pool);


--
-- Name: surefoot_sessions_agent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_agent ON public.surefoot_sessions USING btree (agent, number);


--
-- Name: surefoot_sessions_owner; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_owner ON public.surefoot_sessions USING btree (owner, number) WHERE (owner IS NOT NULL);


--
-- Name: surefoot_sessions_parent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_parent ON public.surefoot_sessions USING btree (parent, number) WHERE (parent IS NOT NULL);


--
-- Name: surefoot_sessions_person; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_person ON public.surefoot_sessions USING btree (number) WHERE (needs_person = 1);


--
-- Name: surefoot_sessions_status; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_status ON public.surefoot_sessions USING btree (status, number);


--
-- Name: surefoot_sessions_wake; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_wake ON public.surefoot_sessions USING btree (wake_at) WHERE (wake_at IS NOT NULL);


--
-- Name: surefoot_sessions_workspace; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_sessions_workspace ON public.surefoot_sessions USING btree (workspace, number) WHERE (workspace IS NOT NULL);


--
-- Name: surefoot_workspace_changes_content; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_workspace_changes_content ON public.surefoot_workspace_changes USING btree (workspace, content);


--
-- Name: surefoot_workspace_changes_path; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_workspace_changes_path ON public.surefoot_workspace_changes USING btree (workspace, path, version);


--
-- Name: surefoot_workspace_claims_session; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_workspace_claims_session ON public.surefoot_workspace_claims USING btree (workspace, session);


--
-- Name: surefoot_workspace_edits_content; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX surefoot_workspace_edits_content ON public.surefoot_workspace_edits USING btree (workspace, session, content);


--
-- Name: surefoot_leases surefoot_track; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER surefoot_track AFTER INSERT OR DELETE ON public.surefoot_leases FOR EACH ROW EXECUTE FUNCTION public.surefoot_track();


--
-- Name: surefoot_sessions surefoot_track; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER surefoot_track AFTER INSERT ON public.surefoot_sessions FOR EACH ROW WHEN ((new.status = 'running'::text)) EXECUTE FUNCTION public.surefoot_track();


--
-- Name: surefoot_abandoned surefoot_abandoned_session_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_abandoned
    ADD CONSTRAINT surefoot_abandoned_session_fkey FOREIGN KEY (session) REFERENCES public.surefoot_sessions(id) ON DELETE CASCADE;


--
-- Name: surefoot_entries surefoot_entries_session_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_entries
    ADD CONSTRAINT surefoot_entries_session_fkey FOREIGN KEY (session) REFERENCES public.surefoot_sessions(number) ON DELETE CASCADE;


--
-- Name: surefoot_inbox surefoot_inbox_session_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_inbox
    ADD CONSTRAINT surefoot_inbox_session_fkey FOREIGN KEY (session) REFERENCES public.surefoot_sessions(number) ON DELETE CASCADE;


--
-- Name: surefoot_memory_links surefoot_memory_links_source_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_links
    ADD CONSTRAINT surefoot_memory_links_source_fkey FOREIGN KEY (source) REFERENCES public.surefoot_memory_facts(number) ON DELETE CASCADE;


--
-- Name: surefoot_memory_links surefoot_memory_links_target_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_links
    ADD CONSTRAINT surefoot_memory_links_target_fkey FOREIGN KEY (target) REFERENCES public.surefoot_memory_facts(number) ON DELETE CASCADE;


--
-- Name: surefoot_memory_vectors surefoot_memory_vectors_number_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_vectors
    ADD CONSTRAINT surefoot_memory_vectors_number_fkey FOREIGN KEY (number) REFERENCES public.surefoot_memory_facts(number) ON DELETE CASCADE;


--
-- Name: surefoot_memory_words surefoot_memory_words_number_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.surefoot_memory_words
    ADD CONSTRAINT surefoot_memory_words_number_fkey FOREIGN KEY (number) REFERENCES public.surefoot_memory_facts(number) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


