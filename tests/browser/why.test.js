// The findings, the critical path, and two runs compared.
import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, eventually, file, host, pageTest, scratch, viewerUrl } from "./support.js";
import { COLOURS, schedule, slices } from "./traces.js";

const [PATH, TIMER] = ["#e8705f", "#b4bac4"];
const START_NS = 1e9;

/** One second: `make` waits for `slow`, which sleeps from 100 to 700 ms and runs until 900, and for `quick`. */
const build = file(
  "build.strace",
  `1 1.000000 execve("/bin/make", ["make"], 0x1) = 0 <0.000010>
1 1.000100 set_tid_address(0x1) = 1 <0.000010>
1 1.099000 fork() = 3 <0.000010>
3 1.099100 execve("/bin/quick", ["quick"], 0x1) = 0 <0.000010>
1 1.099800 fork() = 2 <0.000010>
2 1.099900 execve("/bin/slow", ["slow"], 0x1) = 0 <0.000010>
1 1.100000 wait4(2, NULL, 0, NULL) = 2 <0.800000>
2 1.100000 nanosleep({tv_sec=0, tv_nsec=600000000}, NULL) = 0 <0.600000>
3 1.100000 fsync(1</data/log>) = 0 <0.300000>
3 1.400000 exit_group(0) = ?
3 1.400000 +++ exited with 0 +++
2 1.900000 exit_group(0) = ?
2 1.900000 +++ exited with 0 +++
1 2.000000 exit_group(0) = ?
1 2.000000 +++ exited with 0 +++
`,
);

const findings = (page) => page.getByRole("region", { name: "Top findings" });

async function pointOn(canvas, share, downPx = 10) {
  const { x, y, width } = await canvas.boundingBox();
  return [x + width * share, y + downPx];
}

/** Whether the line of the path lies along the top of a band. */
function crosses(viewer, title, share, isOnPath) {
  return eventually(async () => {
    const [x, y] = await viewer.point(title, share);
    assert.equal((await viewer.colourAt([x, y - 4])) === PATH, isOnPath, `${title} at ${share}`);
  });
}

pageTest("the top findings open a trace, and a click zooms to the evidence", async (viewer, page) => {
  await viewer.open(build);
  await viewer.says(findings(page), /^60\.0%\s+slow slept for 600 ms/);

  await findings(page).getByRole("button", { name: /slept/ }).click();
  await eventually(() => assert.deepEqual(viewer.span("view"), [START_NS + 25e6, START_NS + 775e6]));
  await viewer.says(viewer.details, /nanosleep/);

  await viewer.tab("Why");
  await page.getByRole("gridcell", { name: /^slow was outside/ }).click();
  await eventually(() => assert.ok(Math.abs(viewer.span("view")[0] - (START_NS + 675e6)) < 1e6));
});

pageTest("the critical path crosses the tracks, for the command or for what is selected", async (viewer, page) => {
  await viewer.open(build);
  const strip = page.getByRole("img", { name: "Critical path" });
  for (const [title, share, isOnPath] of [["make", 0.05, true], ["slow", 0.3, true], ["make", 0.3, false], ["quick", 0.3, false]]) {
    await crosses(viewer, title, share, isOnPath);
  }
  assert.equal(await viewer.colourAt(await pointOn(strip, 0.5), strip), TIMER);
  await page.mouse.move(...(await pointOn(strip, 0.5)));
  await viewer.says(page.getByRole("tooltip"), /slow 2\s+timer, 600 ms\s+nanosleep/);

  await viewer.clickRow("quick");
  await page.getByRole("button", { name: "Explain the selection" }).click();
  await viewer.says(findings(page), /quick spent 300 ms syncing to the disk: one fsync call on \/data\/log/);
  await crosses(viewer, "quick", 0.3, true);
  await crosses(viewer, "slow", 0.3, false);

  await page.getByRole("button", { name: "Explain the whole again" }).click();
  const ruler = page.locator(".timeline .ruler");
  await viewer.drag(await pointOn(ruler, 0.75), await pointOn(ruler, 0.95));
  await viewer.says(findings(page), /^7\d\.\d%\s+slow was outside the logged system calls for 1\d\d ms/);
  await crosses(viewer, "slow", 0.8, true);
  await crosses(viewer, "slow", 0.3, false);
});

pageTest("a strip counts the tasks that ran, and those that waited for a CPU", async (viewer, page) => {
  await viewer.open(schedule);
  const strip = page.getByRole("img", { name: "Tasks at once" });

  await eventually(async () => assert.equal(await viewer.colourAt(await pointOn(strip, 0.65, 5), strip), COLOURS.runnable));
  assert.equal(await viewer.colourAt(await pointOn(strip, 0.65, 15), strip), COLOURS.running);
  assert.equal(await viewer.colourAt(await pointOn(strip, 0.4, 5), strip), COLOURS.paper);
  await viewer.says(page.locator(".ribbon-title", { hasText: "Tasks at once" }), /scale 0–2/);
  await page.mouse.move(...(await pointOn(strip, 0.65)));
  await viewer.says(page.getByRole("tooltip"), /1\.0 running\s+1\.0 waiting for a CPU/);
});

const before = slices("old.json", [["read", 0, 40], ["encode", 40, 60]]);
const after = slices("new.json", [["read", 500, 40], ["encode", 540, 90]]);
utimesSync(before, 1, 1);

async function showsChanges(viewer, page) {
  await viewer.says(page.getByRole("region", { name: "After" }), /130 ms\s+\+30\.0%/);
  await viewer.tab("Changes");
  const first = ["encode", "60.0 ms", "90.0 ms", "50.0%"];
  await eventually(async () => assert.deepEqual((await viewer.rows("name", "before", "after", "relative"))[0], first));
}

pageTest("two dropped files are compared in a table, a flame graph and timelines that zoom together", async (viewer, page) => {
  await viewer.open(after, before);
  await page.getByRole("button", { name: "Compare the two" }).click();
  await showsChanges(viewer, page);
  await page.getByRole("combobox", { name: "Kind of row" }).selectOption("run");
  await eventually(async () => assert.deepEqual(new Set((await viewer.rows("kind")).flat()), new Set(["run"])));

  const sides = ["Before", "After"].map((name) => page.getByRole("region", { name }));
  const ticks = () => Promise.all(sides.map((side) => side.locator(".ruler").innerText()));
  for (const side of sides) {
    const [unzoomed] = await ticks();
    await page.mouse.move(...(await pointOn(side.locator(".ruler"), 0.5)));
    await page.mouse.wheel(0, -300);
    await eventually(async () => {
      const [above, below] = await ticks();
      assert.ok(above !== unzoomed && above === below, `${above} and ${below}`);
    });
  }

  await viewer.tab("Flame changes");
  await viewer.says(page.getByRole("tabpanel"), /From 100 ms to 130 ms/);
  const flame = page.getByRole("img", { name: "Differential flame graph" });
  await page.mouse.move(...(await pointOn(flame, 0.4, 27)));
  await viewer.says(page.getByRole("tooltip"), /encode\s+60\.0 ms to 90\.0 ms \(\+50\.0%\)/);

  await page.getByRole("button", { name: "Before", exact: true }).click();
  await viewer.tab("Slices");
  await viewer.shows(["name", "total"], [["encode", "60.0 ms"], ["read", "40.0 ms"]]);
  await page.getByRole("button", { name: "Swap" }).click();
  await viewer.says(sides[1], /100 ms\s+-23\.1%/);
  await page.getByRole("button", { name: "Stop comparing" }).click();
  await sides[0].waitFor({ state: "detached" });
  assert.equal(await page.getByRole("tab", { name: "Changes" }).count(), 0);
});

pageTest("a file that is dropped at the foot of the page is compared with the open one", async (viewer, page) => {
  await viewer.open(before);
  await viewer.drop([after]);
  await viewer.says(page.getByRole("region", { name: "After" }), /130 ms\s+\+30\.0%/);
}, { viewport: { width: 1400, height: 380 } });

pageTest("a link names the two runs", async (viewer, page) => {
  await viewer.visit(`${viewerUrl}?before=${host}old.json&url=${host}new.json`);
  await showsChanges(viewer, page);
});

pageTest("a report saves the comparison, as one file and in a folder", async (viewer, page) => {
  for (const [output, url] of [["diff.html", pathToFileURL(join(scratch, "diff.html")).href], ["diff/", `${host}diff/`]]) {
    agent("report", "--diff", before, after, "-o", output);
    await viewer.visit(url);
    await showsChanges(viewer, page);
  }
});

pageTest("without scripts, a report opens with its findings, or with what changed", async (_, page) => {
  agent("report", build, "-o", "findings.html");
  await page.goto(`${host}findings.html`);
  assert.match(await page.getByRole("main").innerText(), /^.*\s+Where the time went\s+60\.0% slow slept for 600 ms/);

  agent("report", "--diff", before, after, "-o", "changes.html");
  await page.goto(`${host}changes.html`);
  const opening = /^.*\s+What changed\s+Wall time went from 100 ms to 130 ms[^]*encode\s+self\s+60\.0 ms[^]*Stacks, by slices/;
  assert.match(await page.getByRole("main").innerText(), opening);
}, { javaScriptEnabled: false });

pageTest("the path of a trace of slices follows its flows", async (viewer, page) => {
  const event = (tid, name, ms, rest) => ({ pid: 1, tid, name, ts: ms * 1e3, ...rest });
  const handover = file("handover.json", [
    event(2, "thread_name", 0, { ph: "M", args: { name: "main" } }),
    event(3, "thread_name", 0, { ph: "M", args: { name: "loader" } }),
    event(3, "decode", 0, { ph: "X", dur: 70e3 }),
    event(3, "loaded", 70, { ph: "s", id: 1 }),
    event(2, "draw", 70, { ph: "X", dur: 30e3 }),
    event(2, "loaded", 70, { ph: "f", bp: "e", id: 1 }),
  ]);
  await viewer.open(handover);
  await viewer.says(findings(page), /^70\.0%\s+loader spent 70\.0 ms of the path in "decode"/);

  const strip = page.getByRole("img", { name: "Critical path" });
  await page.mouse.move(...(await pointOn(strip, 0.3)));
  await viewer.says(page.getByRole("tooltip"), /loader 3\s+slice, 70\.0 ms\s+decode/);
});
