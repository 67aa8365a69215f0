// The ways in which a trace reaches the viewer.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, agentOpen, eventually, file, host, pageTest, root, scratch, viewerUrl } from "./support.js";
import { COLOURS, frames, schedule, slices } from "./traces.js";

const FRAME_TOTALS = [["frame", "90.0 ms"], ["paint", "45.0 ms"], ["layout", "10.0 ms"], ["decode", "6.00 ms"]];

pageTest("a recording opens through the agent, and a second file drops over it", async (viewer, page) => {
  execFileSync("cc", ["-O1", "-pthread", "-o", join(scratch, "workload"), join(root, "tests/workloads/workload.c")]);
  agent("record", "-o", "known.twl", "--", "./workload", "known");
  const tasks = JSON.parse(agent("tasks", "known.twl", "--format", "json"));
  await viewer.visit(await agentOpen("known.twl"));

  await viewer.says(page.locator(".tally"), new RegExp(`^${tasks.length} rows?`));
  const exact = (ns) => page.getByRole("grid").getByTitle(`${ns.toLocaleString("en-US")} ns`, { exact: true }).first();
  await exact(tasks[0].running_ns).waitFor();
  // The workload burns 200 ms, however busy the machine is.
  assert.ok(tasks[0].running_ns > 190e6);

  await viewer.drop([schedule]);
  await viewer.shows(["name", "running", "runnable", "blocked"], [["writer", "50.0 ms", "10.0 ms", "40.0 ms"], ["holder", "50.0 ms", "0 ns", "0 ns"]]);
  await viewer.paints("writer", 0.15, COLOURS.running);
  await viewer.paints("writer", 0.45, COLOURS.blocked);
  await viewer.paints("writer", 0.67, COLOURS.runnable);
  await viewer.paints("holder", 0.85, COLOURS.sleeping);

  await page.mouse.move(...(await viewer.point("writer", 0.65)));
  await page.keyboard.down("Control");
  for (let notch = 0; notch < 12; notch++) await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await viewer.paints("writer", 0.15, COLOURS.runnable);
  await page.mouse.click(...(await viewer.point("writer", 0.15)));
  await viewer.says(viewer.details, /runnable[^]*10,000,000 ns[^]*holder 12/);
});

pageTest("a report opens from disk", async (viewer, page) => {
  agent("report", frames, "-o", "report.html");
  await viewer.visit(pathToFileURL(join(scratch, "report.html")).href);

  await viewer.tab("Slices");
  await viewer.shows(["name", "total"], FRAME_TOTALS);
  assert.equal(await page.locator("#static-summary").count(), 0);
});

pageTest("a report folder opens from a sub-path of a plain host", async (viewer) => {
  mkdirSync(join(scratch, "team"));
  agent("report", frames, "-o", "team/site/");
  await viewer.visit(`${host}team/site/`);

  await viewer.tab("Slices");
  await viewer.shows(["name", "total"], FRAME_TOTALS);
});

pageTest("addresses are relative, and several make one trace that can be aligned", async (viewer, page) => {
  slices("late.json", [["late", 5000, 100]]);
  await viewer.visit(`${viewerUrl}?url=../frames.json&name=first&url=../late.json`);
  await viewer.says(page.locator(".about"), /first and 1 more\s+5\.10 s/);

  await viewer.tab("Files");
  await page.getByRole("button", { name: "Align starts" }).click();
  await viewer.says(page.locator(".about"), /\s100 ms/);
  await page.getByLabel("Offset of late.json").fill("-4.9s");
  await page.keyboard.press("Enter");
  await viewer.says(page.locator(".about"), /\s200 ms/);
});

pageTest("a dropped folder opens, and a drop on the right adds to it", async (viewer) => {
  mkdirSync(join(scratch, "run/deep"), { recursive: true });
  slices("run/one.json", [["one", 0, 3]]);
  slices("run/deep/two.json", [["two", 3, 2]]);
  await viewer.open(join(scratch, "run"));
  await viewer.tab("Slices");
  await viewer.shows(["name"], [["one"], ["two"]]);

  await viewer.drop([slices("three.json", [["three", 4, 1]])], 0.9);
  await viewer.shows(["name"], [["one"], ["two"], ["three"]]);
});

pageTest("what cannot be read is named, and what was open stays usable", async (viewer, page) => {
  await page.goto(`${viewerUrl}?url=missing.twl`);
  await viewer.reaches("error");
  await viewer.says(page.getByRole("alert"), /missing\.twl.*404/);

  await page.locator("input[type=file]").first().setInputFiles(frames);
  await viewer.reaches("ready");
  await viewer.drop([file("letter.doc", "\0\x01 Dear reader")]);
  await viewer.says(page.getByRole("alert"), /^letter\.doc: /);
  await viewer.tab("Slices");
  await viewer.shows(["name", "total"], FRAME_TOTALS);
});

pageTest("a load can be cancelled", async (viewer, page) => {
  await page.context().route("**/stalled.twl", () => {});
  await page.goto(`${viewerUrl}?url=stalled.twl`);
  await viewer.reaches("loading");
  await page.getByRole("button", { name: "Cancel" }).click();
  await viewer.reaches("empty");

  await page.getByRole("button", { name: "Open the example" }).click();
  await viewer.reaches("ready");
  await page.getByRole("gridcell", { name: "cc1 … parser.c …" }).waitFor();
});

pageTest("a trace with no times has tables and no timeline", async (viewer) => {
  await viewer.open(file("plain.strace", 'read(3, "", 1) = 0\nread(3, "", 1) = 0\nclose(3) = 0\n'));

  await viewer.tab("System calls");
  await viewer.shows(["name", "calls"], [["read", "2"], ["close", "1"]]);
  assert.equal(await viewer.tracks.count(), 0);
});

pageTest("another page's trace opens only once the user agrees", async (viewer, page) => {
  await viewer.visitEmpty();
  const data = JSON.stringify([{ ph: "X", pid: 1, tid: 1, name: "handed over", ts: 0, dur: 1 }]);
  await page.evaluate((data) => postMessage({ tracewell: { name: "offer.json", data } }, "*"), data);
  await viewer.says(page.getByRole("alertdialog"), /127\.0\.0\.1.*offer\.json/);
  await viewer.reaches("empty");

  await page.getByRole("button", { name: "Open it" }).click();
  await eventually(async () => assert.match(await page.title(), /^offer\.json/));
});
