// What `agent report` writes: one file, and a site.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, host, pageTest, scratch } from "./support.js";
import { frames, slices } from "./traces.js";

const TITLE = "Nightly </title><b>&amp;</b>";
const FRAME_COUNTS = [["frame", "2"], ["paint", "2"], ["layout", "1"], ["decode", "1"]];
const report = join(scratch, "one.html");
agent("report", frames, "-o", report, "--title", TITLE);

async function showsSlices(viewer, expected) {
  await viewer.reaches("ready");
  await viewer.tab("Slices");
  await viewer.shows(["name", "count"], expected);
}

pageTest("one file works offline, within a policy that forbids any request", async (viewer, page) => {
  const complaints = [];
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  await viewer.visit(pathToFileURL(report).href);
  await showsSlices(viewer, FRAME_COUNTS);
  assert.deepEqual(complaints, []);

  const refused = (url) => new Promise((done) => {
    globalThis.addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
    fetch(url).catch(() => {});
  });
  assert.equal(await page.evaluate(refused, host), "connect-src");
}, { offline: true });

pageTest("without scripts, one file shows its summary", async (_, page) => {
  await page.goto(pathToFileURL(report).href);

  assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), TITLE);
  assert.match(await page.getByRole("main").innerText(), /wall time\s+100 ms[^]*frame\s+2\s+90\.0 ms/);
}, { javaScriptEnabled: false });

pageTest("a report can be dropped on the viewer", async (viewer) => {
  await viewer.open(report);
  await showsSlices(viewer, FRAME_COUNTS);
});

pageTest("a site under a sub-path opens its one run, and then lists its runs", async (viewer, page) => {
  agent("report", frames, "-o", "perf/main/", "--title", "before");
  await viewer.visit(`${host}perf/main/`);
  await showsSlices(viewer, FRAME_COUNTS);

  agent("report", slices("after.json", [["tick", 0, 20]]), "-o", "perf/main/", "--title", "after");
  await page.goto(`${host}perf/main/`);
  assert.match(await page.getByRole("table").innerText(), /after.*20\.0 ms[^]*before.*100 ms/);
  await page.getByRole("table").getByRole("link", { name: "after" }).click();
  await showsSlices(viewer, [["tick", "1"]]);
});

pageTest("a trace in parts opens as one", async (viewer) => {
  const noisy = Array.from({ length: 300 }, (_, index) => ["send", index, 1, { data: randomBytes(4000).toString("hex") }]);
  agent("report", slices("noisy.json", noisy), "-o", "parts/", "--split", "1");
  assert.ok(readdirSync(join(scratch, "parts/traces")).includes("run-0001.twl.002"));

  await viewer.visit(`${host}parts/`);
  await showsSlices(viewer, [["send", "300"]]);
});
