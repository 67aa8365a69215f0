// What the viewer leaves in the browser's storage, and how the user deletes it.
import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, agentOpen, eventually, host, pageTest, scratch, viewerUrl } from "./support.js";
import { frames, schedule, slices } from "./traces.js";

const NOTHING = { caches: [], databases: [], files: [], local: {}, session: {}, cookies: "", state: null };
/** Well past the moment at which the viewer copies a trace. */
const LATER_MS = 5000;

/** Everything that the page's origin holds, in every kind of storage. */
function stored(page) {
  return page.evaluate(async () => {
    // The browser gives no file system to a page that is opened from disk.
    const folder = location.protocol === "file:" ? [] : await navigator.storage.getDirectory();
    return {
      caches: await caches.keys(),
      databases: await indexedDB.databases(),
      files: await Array.fromAsync(folder.keys()),
      local: { ...localStorage },
      session: { ...sessionStorage },
      cookies: document.cookie,
      state: history.state,
    };
  });
}

/** The same, once the page's timers have fired. The test must have installed the page's clock. */
async function storedLater(page) {
  await page.clock.fastForward(LATER_MS);
  return stored(page);
}

/** Stores a copy and a pin as the first release of the viewer did. */
function leaveAsFirstRelease(page) {
  return page.evaluate(async () => {
    const cache = await caches.open("tracewell: old.json");
    const trace = JSON.stringify([{ ph: "X", pid: 1, tid: 1, name: "from before", ts: 0, dur: 1 }]);
    await cache.put("https://tracewell.invalid/0/1?old.json", new Response(trace));
    localStorage.setItem("tracewell.pins", "game/loader");
    sessionStorage.setItem("tracewell.open", "old.json");
  });
}

async function pin(page, track) {
  await page.locator(".title", { hasText: track }).last().hover();
  await page.getByRole("button", { name: `Pin ${track}` }).click();
  await page.locator(".pinned .title", { hasText: track }).waitFor();
}

async function dropOver(viewer, page, path, title) {
  await viewer.drop([path]);
  await viewer.says(page.locator(".file-name"), title);
  await viewer.reaches("ready");
}

function copied(page) {
  return page.waitForFunction(() => sessionStorage.getItem("tracewell.open"));
}

async function showList(page) {
  await page.getByRole("button", { name: "Open", exact: true }).click();
  await page.getByRole("button", { name: "Kept in this browser" }).click();
  return page.getByRole("dialog", { name: "Kept in this browser" });
}

function lists(container, expected) {
  const rows = () => container.locator(".kept li").evaluateAll((rows) => rows.map((row) => [...row.children].slice(0, 2).map((cell) => cell.textContent)));
  return eventually(async () => assert.deepEqual(await rows(), expected));
}

function report(name) {
  agent("report", frames, "-o", name);
  return name;
}

const TEMPORARY_PAGES = {
  "agent open with a trace": () => agentOpen(frames),
  "a report on disk": () => pathToFileURL(join(scratch, report("on-disk.html"))).href,
};

for (const [name, address] of Object.entries({ ...TEMPORARY_PAGES, "a hosted report": () => host + report("hosted.html") })) {
  pageTest(`${name} keeps nothing: not its trace, a dropped one, or pins`, async (viewer, page) => {
    await page.clock.install();
    await viewer.visit(await address());
    await pin(page, "loader");
    assert.deepEqual(await storedLater(page), NOTHING);

    await dropOver(viewer, page, schedule, /schedule/);
    assert.deepEqual(await storedLater(page), NOTHING);
  });
}

pageTest("the empty page of agent open keeps nothing, and says so after a reload", async (viewer, page) => {
  await page.clock.install();
  await page.goto(await agentOpen());
  await page.getByRole("button", { name: "Open files" }).waitFor();
  await dropOver(viewer, page, frames, /frames/);
  await pin(page, "loader");
  assert.deepEqual(await storedLater(page), NOTHING);

  await eventually(() => assert.match(page.url(), /pin=/));
  await page.reload();
  await page.getByText("No copy of the trace is kept here").waitFor();
  await dropOver(viewer, page, frames, /frames/);
  await viewer.says(page.locator(".pinned"), /loader/);
});

for (const [name, address] of Object.entries(TEMPORARY_PAGES)) {
  pageTest(`${name} deletes what an earlier viewer left there, and nothing of others`, async (viewer, page) => {
    await viewer.visit(await address());
    await leaveAsFirstRelease(page);
    await page.evaluate(async () => {
      await caches.open("another program");
      localStorage.setItem("another program", "1");
    });

    await page.reload();
    const expected = { ...NOTHING, caches: ["another program"], local: { "another program": "1" } };
    await eventually(async () => assert.deepEqual(await stored(page), expected));
  });
}

pageTest("one copy is deleted with its name and its pins, and the other stays", async (viewer, page) => {
  await viewer.open(frames);
  await pin(page, "loader");
  await copied(page);
  await dropOver(viewer, page, schedule, /schedule/);
  await pin(page, "holder");
  await copied(page);

  await viewer.visitEmpty();
  const main = page.getByRole("main");
  await lists(main, [["schedule.txt", "a copy and 1 pin"], ["frames.json", "a copy and 1 pin"]]);
  await main.getByRole("button", { name: "Delete frames.json" }).click();
  await lists(main, [["schedule.txt", "a copy and 1 pin"]]);
  assert.doesNotMatch(JSON.stringify(await stored(page)), /frames|loader/);

  await main.getByRole("button", { name: "schedule.txt", exact: true }).click();
  await viewer.says(page.locator(".pinned"), /holder/);
});

pageTest("a site's run page, which is never empty, lists what it keeps and deletes all of it", async (viewer, page) => {
  agent("report", frames, "-o", "site/");
  await page.clock.install();
  await viewer.visit(`${host}site/`);
  assert.deepEqual(await storedLater(page), NOTHING);
  await pin(page, "loader");
  await dropOver(viewer, page, schedule, /schedule/);
  await pin(page, "holder");
  await copied(page);

  const list = await showList(page);
  await lists(list, [["schedule.txt", "a copy and 1 pin"], ["run-0001.twl", "1 pin"]]);
  await list.getByRole("button", { name: "Delete all" }).click();
  await viewer.says(list, /No copies/);
  assert.deepEqual(await storedLater(page), NOTHING);
  await eventually(() => assert.doesNotMatch(page.url(), /pin=/));
});

pageTest("a tab that is still open neither names nor brings back what another deleted", async (viewer, page) => {
  await viewer.open(frames);
  await pin(page, "loader");
  await copied(page);
  const other = await page.context().newPage();
  await other.goto(viewerUrl);
  await other.getByRole("button", { name: "Delete all" }).click();
  await lists(other.getByRole("main"), []);

  await viewer.command("Collapse all tracks");
  await eventually(() => assert.match(page.url(), /all=closed/));
  assert.doesNotMatch(JSON.stringify(await stored(page)), /frames|loader/);
  await page.reload();
  await page.getByText("No copy of the trace is kept here").waitFor();
  assert.deepEqual(await stored(page), NOTHING);
});

pageTest("on a host, what an earlier viewer kept is listed by a report too, opens, and can be deleted", async (viewer, page) => {
  await viewer.visitEmpty();
  await leaveAsFirstRelease(page);
  await viewer.visit(host + report("beside.html"));
  const list = await showList(page);
  await lists(list, [["old.json", "a copy"], ["Earlier traces", "1 pin"]]);

  await list.getByRole("button", { name: "old.json", exact: true }).click();
  await viewer.says(page.locator(".file-name"), /old\.json/);
  await (await showList(page)).getByRole("button", { name: "Delete old.json" }).click();
  await eventually(async () => assert.deepEqual(await stored(page), NOTHING));
});

pageTest("a title is shown as text", async (viewer, page) => {
  await viewer.open(slices("<img src=x>.json", [["step", 0, 1]]));
  await lists(await showList(page), [["<img src=x>.json", "a copy"]]);
});
