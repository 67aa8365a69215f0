// SQL in the page, against `agent query` and against arithmetic.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, agentOpen, eventually, pageTest, root, scratch } from "./support.js";
import { COLOURS, frames } from "./traces.js";

const TOTALS = "select name, sum(dur_ns) as total_ns from slices group by 1 order by 2 desc limit 2";
const FRAME_TOTALS = [["frame", "90.0 ms"], ["paint", "45.0 ms"]];

pageTest("SQLite is fetched when first used, and every table equals the agent's", async (viewer, page) => {
  const example = join(root, "web/assets/example.twl");
  const fetched = [];
  page.on("request", (request) => request.url().endsWith("sql.wasm") && fetched.push(request.url()));
  await viewer.visit(await agentOpen(example));
  await viewer.tab("SQL");
  const tables = await page.locator(".schema dt:not(.analysis)").allInnerTexts();
  assert.ok(tables.includes("states"));
  assert.equal(fetched.length, 0);

  const queries = [...tables, "why", "tasks_summary"].map((table) => `select * from ${table} limit 3000`);
  for (const sql of [...queries, "select 1 a, 1.5 a, x'00ff', 'é', null, 9223372036854775807, sqlite_version()"]) {
    await viewer.query(sql);
    assert.equal(await viewer.csv(), agent("query", sql, example, "--format", "csv"), sql);
  }
  assert.equal(fetched.length, 1);
});

pageTest("a mistake is named, a change lasts for one run, and a query that never ends can be stopped", async (viewer, page) => {
  await viewer.open(frames);
  await viewer.query("select nothing_here from slices");
  await viewer.says(page.getByRole("tabpanel"), /no such column: nothing_here/);
  await viewer.query("delete from slices where name = 'frame'; select count(*) as n from slices");
  await viewer.shows(["n"], [["4"]]);
  await viewer.query("select count(*) as n from slices");
  await viewer.shows(["n"], [["6"]]);

  await viewer.query("with recursive up (n) as (select 1 union all select n + 1 from up) select count(*) from up");
  await page.mouse.click(...(await viewer.point("main", 0.3, 1)));
  await viewer.says(viewer.details, /^paint/);
  await page.getByRole("button", { name: "Stop", exact: true }).click();
  await viewer.query(TOTALS);
  await viewer.shows(["name", "total"], FRAME_TOTALS);
  await page.getByLabel("Filter rows").fill("pai");
  await viewer.shows(["name"], [["paint"]]);
});

pageTest("a result leads to the timeline, and becomes a track that no table counts and a reload keeps", async (viewer, page) => {
  const sql = "select 'slow' as name, ts_ns, dur_ns, tid from slices where name = 'paint' and dur_ns > 20e6";
  await viewer.visit(await agentOpen(frames));
  await viewer.query(sql);
  await viewer.clickRow("slow");
  await viewer.says(viewer.details, /^paint[^]*30,000,000 ns/);
  await page.keyboard.press("Escape");

  await page.getByRole("button", { name: "Show as track" }).click();
  await eventually(() => assert.match(page.url(), /query=select/));
  await page.reload();
  await viewer.says(page.locator(".pinned"), /1 row/);
  await viewer.paints(sql, 0.33, COLOURS.paper);
  await page.mouse.move(...(await viewer.point(sql, 0.75)));
  await viewer.says(page.getByRole("tooltip"), /^slow\s*30\.0 ms/);
  await page.mouse.click(...(await viewer.point(sql, 0.75)));
  await viewer.says(viewer.details, /^paint[^]*30,000,000 ns/);
  await viewer.tab("Slices");
  await viewer.shows(["name"], [["frame"], ["paint"], ["layout"], ["decode"]]);

  await page.locator(".pinned .title").hover();
  await page.getByRole("button", { name: "Remove this query's track" }).click();
  await page.locator(".pinned .title").waitFor({ state: "detached" });
  await viewer.query(TOTALS);
  await page.getByRole("button", { name: "Show as track" }).click();
  await viewer.says(page.getByRole("alert"), /needs a column ts_ns/);
});

pageTest("SQL works offline in a one-file report", async (viewer) => {
  agent("report", frames, "-o", "sql.html");
  await viewer.visit(pathToFileURL(join(scratch, "sql.html")).href);
  await viewer.query(TOTALS);
  await viewer.shows(["name", "total"], FRAME_TOTALS);
}, { offline: true });

pageTest("the exported database is the agent's", async (viewer) => {
  await viewer.open(frames);
  const saved = await viewer.export(/\.db$/);
  agent("convert", frames, "-o", "agent.db");

  const dump = (path) => execFileSync("sqlite3", [path, ".dump"], { encoding: "utf8" }).replaceAll(`${scratch}/`, "");
  assert.match(readFileSync(saved, "latin1"), /^SQLite format 3/);
  assert.match(dump(saved), /INSERT INTO slices VALUES.*'decode'/);
  assert.equal(dump(saved), dump(join(scratch, "agent.db")));
});
