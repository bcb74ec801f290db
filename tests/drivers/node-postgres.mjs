// Uses the table accounts (ids 1 to 100, 100 each) through node-postgres.
import assert from "node:assert/strict";
import { once } from "node:events";
import test, { after } from "node:test";
import pg from "pg";

const pool = new pg.Pool({ max: 8 });
after(() => pool.end());

async function withClient(body) {
  const client = await pool.connect();
  try {
    await body(client);
  } finally {
    client.release();
  }
}

test("named statements find rows on every shard", async () => {
  const ids = Array.from({ length: 100 }, (_, index) => String(index + 1));
  const text = "SELECT id FROM accounts WHERE id = $1";
  const found = await Promise.all(ids.map((id) => pool.query({ name: "find", text, values: [id] })));
  assert.deepEqual(
    found.map((result) => result.rows[0].id),
    ids,
  );
});

test("arrays of keys", async () => {
  const text = "SELECT count(*) FROM accounts WHERE id = ANY($1)";
  assert.deepEqual((await pool.query(text, [[1, 2, 42, 999]])).rows, [{ count: "3" }]);
});

test("a transaction spans shards", () =>
  withClient(async (client) => {
    await client.query("BEGIN");
    await client.query("UPDATE accounts SET balance = balance - $1 WHERE id = $2", [5, 1]);
    await client.query("UPDATE accounts SET balance = balance + $1 WHERE id = $2", [5, 42]);
    const added = await client.query("INSERT INTO accounts VALUES ($1, 1), ($2, 2)", [200, 201]);
    assert.equal(added.rowCount, 2);
    assert.equal((await client.query("COMMIT")).command, "COMMIT");
  }));

test("errors name their constraint", () =>
  assert.rejects(pool.query("INSERT INTO accounts VALUES ($1, 0)", [1]), {
    code: "23505",
    constraint: "accounts_pkey",
  }));

test("several statements give several results", async () => {
  const results = await pool.query("SELECT 1; SELECT id FROM accounts WHERE id <= 3");
  assert.deepEqual(
    results.map((result) => result.rowCount),
    [1, 3],
  );
});

test("notifications reach an idle client", () =>
  withClient(async (client) => {
    await client.query("LISTEN news");
    const arrival = once(client, "notification");
    await pool.query("NOTIFY news, 'hello'");
    assert.equal((await arrival)[0].payload, "hello");
  }));
