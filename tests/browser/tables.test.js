// Tables and charts, and investigations from a dropped file to its answer.
import assert from "node:assert/strict";
import { join } from "node:path";
import { agent, eventually, file, pageTest, root } from "./support.js";
import { COLOURS, calls, frames, schedule, slices } from "./traces.js";

const seconds = (ns) => `${Math.floor(ns / 1e9)}.${String(ns % 1e9).padStart(9, "0")}`;

pageTest("the slowest step of a build is one click away", async (viewer, page) => {
  await viewer.open(join(root, "web/assets/example.twl"));

  // parser.c has the most functions by far.
  await eventually(async () => assert.deepEqual((await viewer.rows("command"))[0], ["cc1 … parser.c …"]));
  await viewer.clickRow("cc1 … parser.c …");
  const step = page.locator(".title", { hasText: "parser.c" }).filter({ hasText: "cc1" });
  const [{ y }, { x, width }] = [await step.boundingBox(), await viewer.tracks.boundingBox()];
  await eventually(async () => assert.equal(await viewer.colourAt([x + width / 2, y - 1]), COLOURS.text));

  await page.getByLabel("Arrange rows").selectOption("Process tree");
  await eventually(async () => assert.deepEqual((await viewer.rows("name")).slice(0, 1), [["make"]]));
  await page.getByLabel("Arrange rows").selectOption("Group by name");
  await eventually(async () => assert.deepEqual((await viewer.rows("name"))[0], ["cc1 (5)"]));
});

pageTest("a blocked stretch leads to the thread that held it up", async (viewer, page) => {
  await viewer.open(schedule);
  await page.mouse.click(...(await viewer.point("writer", 0.45)));
  await viewer.says(viewer.details, /^blocked[^]*wakeup from\s+holder 12/);
  await page.keyboard.press("[");
  await viewer.says(viewer.details, /^running[^]*Thread\s+holder 12/);
});

pageTest("the slowest fsync shows its file, and its histogram leads to the others", async (viewer) => {
  await viewer.open(calls);
  await viewer.tab("System calls");
  await viewer.clickRow("fsync");
  await viewer.says(viewer.details, /400,000,000 ns[^]*\/data\/journal/);

  await viewer.details.getByRole("button", { name: /^1 from 16\.8 ms/ }).click();
  await viewer.shows(["time", "name", "duration"], [["0.100000000 s", "fsync", "20.0 ms"]]);
});

async function selectRange(viewer, page, from, to) {
  const ruler = await page.locator(".ruler").boundingBox();
  await viewer.drag([ruler.x + ruler.width * from, ruler.y + 9], [ruler.x + ruler.width * to, ruler.y + 9]);
  const [begin, end] = await eventually(() => viewer.span("range").map(seconds));
  return ["--begin", begin, "--end", end, "--format", "csv"];
}

pageTest("a range's tables equal the agent's", async (viewer, page) => {
  const example = join(root, "web/assets/example.twl");
  const sql = "select state, count(*), sum(dur_ns) from states group by 1";
  await viewer.open(example);
  const range = await selectRange(viewer, page, 0.25, 0.7);
  const equalsAgent = async (...command) => {
    assert.equal(await viewer.csv(), agent(...command, example, ...range), command[0]);
    assert.notEqual(agent(...command, example, ...range), agent(...command, example, "--format", "csv"), command[0]);
  };

  for (const command of ["tasks", "syscalls", "counters", "stacks"]) {
    await page.locator(`#tab-${command}`).click();
    await equalsAgent(command);
  }
  await viewer.query(sql);
  await equalsAgent("query", sql);
});

pageTest("a range cuts slices as the agent does, and is exported alone", async (viewer, page) => {
  await viewer.open(frames);
  const expected = agent("slices", frames, ...(await selectRange(viewer, page, 0.25, 0.7)));
  assert.doesNotMatch(expected, /layout/);

  await viewer.tab("Slices");
  assert.equal(await viewer.csv(), expected);
  assert.equal(agent("slices", await viewer.export(/\.twl$/), "--format", "csv"), expected);
});

pageTest("a box takes only its own tracks", async (viewer, page) => {
  await viewer.open(frames);
  await viewer.tab("Slices");
  await page.keyboard.down("Shift");
  await viewer.drag(await viewer.point("loader", 0.1), await viewer.point("loader", 0.9));
  await page.keyboard.up("Shift");
  await viewer.shows(["name", "total"], [["decode", "6.00 ms"]]);

  await page.getByRole("button", { name: "Clear the range" }).click();
  await page.getByRole("button", { name: "self", exact: true }).click();
  await page.getByLabel("Filter rows").fill("a");
  await viewer.shows(["name", "self"], [["paint", "45.0 ms"], ["frame", "35.0 ms"], ["layout", "10.0 ms"]]);
});

pageTest("options become controls, and columns can be picked", async (viewer, page) => {
  await viewer.open(calls);
  await viewer.tab("System calls");
  await page.getByLabel("What a row stands for").selectOption("error");
  await viewer.shows(["name", "calls"], [["ENOENT", "1"]]);

  await page.getByRole("button", { name: "Columns" }).click();
  await page.getByRole("checkbox", { name: "calls", exact: true }).uncheck();
  await viewer.shows(["name", "calls"], [["ENOENT", undefined]]);
});

pageTest("the event list is virtual, filters by argument and leads to the timeline", async (viewer, page) => {
  await viewer.open(slices("long.json", Array.from({ length: 12_000 }, (_, index) => ["step", index, 0.5, { label: `n${index}.` }])));
  await viewer.tab("Events");
  await viewer.says(page.getByRole("tabpanel"), /the first 10,000/);
  assert.ok((await viewer.rows("name")).length < 100);

  await page.getByLabel("Filter rows").fill("n11999.");
  await viewer.shows(["time", "arguments"], [["11.999000000 s", "label=n11999."]]);
  await viewer.clickRow("step");
  await eventually(() => assert.ok(viewer.span("view")[0] > 11.9e9));
});

pageTest("a long event list is sorted, grouped and saved whole", async (viewer, page) => {
  const steps = Array.from({ length: 12_000 }, (_, index) => ["step", index, 0.5]);
  await viewer.open(slices("longer.json", [...steps, ["last", 12_000, 7]]));
  await viewer.tab("Events");
  await viewer.says(page.getByRole("tabpanel"), /the first 10,000/);
  const header = 1;
  assert.equal((await viewer.csv()).trimEnd().split("\n").length, header + 12_001);

  await page.getByRole("columnheader").getByTitle("dur_ns").click();
  await eventually(async () => assert.deepEqual((await viewer.rows("name"))[0], ["last"]));
  await page.getByLabel("Arrange rows").selectOption("Group by name");
  await viewer.shows(["name"], [["step (12,000)"], ["last (1)"]]);
});

pageTest("the heat map shows the share of each bin", async (viewer, page) => {
  await viewer.open(calls);
  await viewer.tab("System time");
  await page.getByPlaceholder("automatic").fill("250ms");
  await page.keyboard.press("Enter");
  await viewer.says(page.getByRole("tabpanel"), /Bins of 250 ms/);

  const map = page.getByRole("img", { name: "Heat map" });
  const { x, y, width } = await map.boundingBox();
  await page.mouse.move(x + width * 0.9, y + 4);
  await viewer.says(page.getByRole("tooltip"), /60\.4% of 250 ms/);
  assert.equal(await viewer.colourAt([x + width * 0.4, y + 4], map), COLOURS.paper);
  assert.equal(await viewer.colourAt([x + width * 0.7, y + 4], map), "#3f7fd6");
});

pageTest("the flame graph zooms, searches and turns over", async (viewer, page) => {
  await viewer.open(file("stacks.folded", "main;parse;read 30\nmain;parse 30\nmain;emit;read 40\n"));
  await viewer.tab("Flame graph");
  await viewer.says(page.getByRole("tabpanel"), /Click a frame/);
  const { x, y, width } = await page.getByRole("img", { name: "Flame graph" }).boundingBox();
  const at = (share, row) => [x + width * share, y + 18 * row + 9];
  const names = (share, row, pattern) =>
    eventually(async () => {
      await page.mouse.move(...at(share, row), { steps: 2 });
      assert.match((await page.getByRole("tooltip").allInnerTexts()).join(), pattern);
    });

  await names(0.8, 2, /^emit\s+total 40 samples \(40\.0%\)/);
  await page.mouse.click(...at(0.3, 2));
  await names(0.9, 2, /^parse\s+total 60 samples.*\s+self 30 samples/);
  await page.getByLabel("Find functions").fill("read");
  await viewer.says(page.getByRole("tabpanel"), /Matches: 70 samples \(70\.0%\)/);
  await page.getByLabel("Direction").selectOption("Bottom-up");
  await names(0.1, 1, /^read\s+total 70 samples/);
});

pageTest("slices rank by the time that they cover, and a tracer's summaries come last", async (viewer) => {
  const slice = (name, ts, dur, more) => ({ ph: "X", pid: 1, tid: 1, name, ts, dur, ...more });
  const summary = slice("Total Source", 0, 9000, { tid: 2, args: { count: 1, "avg ms": 9 } });
  await viewer.open(file("compile.json", [summary, slice("Source", 0, 4000), slice("Source", 500, 3000), slice("Backend", 4000, 5000)]));
  await viewer.tab("Slices");
  await viewer.shows(["name", "total", "covered"], [
    ["Backend", "5.00 ms", "5.00 ms"],
    ["Source", "7.00 ms", "4.00 ms"],
    ["Total Source", "9.00 ms", "9.00 ms"],
  ]);
});
