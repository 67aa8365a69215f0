// A `.twl` on a host that answers ranges, on good days and bad.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { agent, eventually, file, pageTest, scratch } from "./support.js";

const [THREADS, TICKS] = [3, 80_000];
let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const ticks = (tid) => Array.from({ length: TICKS }, (_, index) => (
  { ph: "X", pid: 1, tid, name: `tick ${index % 2}`, ts: index * 100 + below(9000) / 1e3, dur: 1 + below(80_000) / 1e3 }
));
const names = Array.from({ length: THREADS }, (_, tid) => ({ ph: "M", pid: 1, tid, name: "thread_name", args: { name: `t${tid}` } }));
const source = file("ticks.json", [...names, ...names.flatMap(({ tid }) => ticks(tid))]);
agent("report", source, "-o", "deep/site/", "--no-mask");
const TRACE_BYTES = statSync(join(scratch, "deep/site/traces/run-0001.twl")).size;

/** A host whose mood a test sets: `status` fails a request for the trace, and the rest change the answers. */
async function serve(mood = {}) {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    if (!statSync(join(scratch, path), { throwIfNoEntry: false })) return response.writeHead(404).end();
    let body = readFileSync(join(scratch, path));
    if (!path.endsWith(".twl")) {
      const type = { html: "text/html", css: "text/css" }[path.split(".").pop()] ?? "text/javascript";
      return response.writeHead(200, { "content-type": type }).end(path.endsWith(".js") ? (mood.script ?? "") + body : body);
    }
    const status = mood.status?.(request.headers.range);
    if (status) return response.writeHead(status).end();
    await sleep(mood.delayMs ?? 0);
    const headers = { etag: mood.tag ?? '"first"', ...(mood.compresses && { "content-encoding": "gzip" }) };
    if (mood.edit) body = mood.edit(body);
    if (mood.compresses) body = gzipSync(body);
    const range = /bytes=(\d+)-(\d+)/.exec(request.headers.range ?? "")?.slice(1).map(Number);
    if (range) headers["content-range"] = `bytes ${range[0]}-${range[1]}/${body.length}`;
    if (range) body = body.subarray(range[0], range[1] + 1);
    mood.sentBytes = (mood.sentBytes ?? 0) + body.length;
    response.writeHead(range ? 206 : 200, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close());
  return `http://127.0.0.1:${server.address().port}/deep/site/`;
}

/** The Files tab reads no events, so only the tracks ask for data. */
const quietly = (url) => `${url}#tab=files`;

async function zoomIn(viewer, page) {
  await page.mouse.move(...(await viewer.point("t1", 0.5)));
  await page.keyboard.down("Control");
  for (let notch = 0; notch < 30; notch++) await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
}

/** Zoomed in on a few slices, a lane shows paper for the 60% of the time between them; a rough or a missing one shows none. */
function showsSingleSlices(viewer) {
  return eventually(async () => {
    const [, y] = await viewer.point("t2", 0);
    const paperShare = await viewer.tracks.evaluate((canvas, y) => {
      const { data } = canvas.getContext("2d").getImageData(0, y - canvas.getBoundingClientRect().top, canvas.width, 1);
      return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xffffffff).length / canvas.width;
    }, y);
    assert.ok(paperShare > 0.3 && paperShare < 0.9, `${paperShare}`);
  });
}

pageTest("a site under a sub-path draws, and zooms to single slices, from a small part of its trace", async (viewer, page) => {
  const mood = {};
  await viewer.visit(quietly(await serve(mood)));
  await zoomIn(viewer, page);
  await showsSingleSlices(viewer);
  assert.ok(mood.sentBytes < TRACE_BYTES / 2, `${mood.sentBytes} of ${TRACE_BYTES}`);

  await viewer.tab("Slices");
  await eventually(async () => assert.deepEqual(await viewer.rows("count"), [["120,000"], ["120,000"]]));
});

pageTest("a request that fails once is made again, and nothing shows", async (viewer, page) => {
  const failed = new Set();
  await viewer.visit(quietly(await serve({ status: (range) => !failed.has(range) && failed.add(range) && 503 })));
  await zoomIn(viewer, page);
  await showsSingleSlices(viewer);
  assert.equal(await page.getByRole("alert").count(), 0);
});

pageTest("what cannot be fetched is a gap with a message, until the host is back", async (viewer, page) => {
  const mood = {};
  await viewer.visit(quietly(await serve(mood)));
  mood.status = () => 503;
  await zoomIn(viewer, page);
  await viewer.says(page.getByRole("alert"), /could not read: its server answered with HTTP status 503/);
  await viewer.paints("t2", 0.8, "#f8d6d1");

  mood.status = undefined;
  await viewer.reaches("ready");
  await showsSingleSlices(viewer);
});

pageTest("an unchanged file that gets a new ETag stays open, and is not fetched whole", async (viewer, page) => {
  const mood = {};
  await viewer.visit(quietly(await serve(mood)));
  mood.tag = '"second"';
  mood.sentBytes = 0;
  await zoomIn(viewer, page);
  await showsSingleSlices(viewer);
  assert.ok(mood.sentBytes < TRACE_BYTES, `${mood.sentBytes} of ${TRACE_BYTES}`);

  mood.tag = '"third"';
  await viewer.query("select count(*) as n from slices");
  await viewer.shows(["n"], [["240,000"]]);
  assert.equal(await page.getByRole("alert").count(), 0);
});

const CHANGES = {
  "its size": (body) => Buffer.concat([body, Buffer.from("more")]),
  // The catalog comes last, and is not read again once the file is open.
  "one byte of its catalog": (body) => body.fill(body.at(-30) ^ 1, body.length - 30, body.length - 29),
};
for (const [what, edit] of Object.entries(CHANGES)) {
  pageTest(`a file that changes ${what} on the host is noticed`, async (viewer, page) => {
    const mood = {};
    await viewer.visit(quietly(await serve(mood)));
    Object.assign(mood, { tag: '"second"', edit });
    await zoomIn(viewer, page);
    await viewer.says(page.getByRole("alert"), /it changed while it was open; open it again/);
  });
}

pageTest("a host that compresses ranges in transit gives the same trace", async (viewer) => {
  await viewer.visit(await serve({ compresses: true }));
  await viewer.tab("Slices");
  await viewer.shows(["count"], [["120,000"], ["120,000"]]);
});

pageTest("a long search shows its progress, and can be stopped", async (viewer, page) => {
  const mood = {};
  await viewer.visit(quietly(await serve(mood)));
  mood.delayMs = 1000;
  await page.getByRole("searchbox", { name: "Search names and arguments" }).fill("tick 1");
  const banner = page.getByRole("status").filter({ hasText: "Working" });
  await viewer.says(banner, /[1-9][\d,]* events read/);
  await banner.getByRole("button", { name: "Stop" }).click();

  await viewer.says(page.getByRole("search"), /Stopped/);
  await banner.waitFor({ state: "detached" });
});

pageTest("an import that does not fit names `agent convert`", async (viewer, page) => {
  const script = "if (self.WorkerNavigator) Object.defineProperty(navigator, 'deviceMemory', { value: 0.002 });";
  await page.goto(`${await serve({ script })}viewer.html`);
  await page.getByRole("button", { name: "Open files" }).waitFor();
  await viewer.drop([source]);
  await viewer.says(page.getByRole("alert"), /ticks\.json: it does not fit .*`agent convert FILE -o trace\.twl`/);
});
