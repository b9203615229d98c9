CREATE TABLE surefoot_transactions (id TEXT PRIMARY KEY, result TEXT, created BIGINT NOT NULL);
INSERT INTO surefoot_transactions VALUES ('6470769c-1735-4733-8a86-cc82dedaaec1-call00001-9350872d712a127c-1', '{"output":"booked first","isError":false}', 1798568386227);
