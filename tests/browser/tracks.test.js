// Arranging and colouring the tracks, and the rarer kinds of input.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { agent, agentOpen, eventually, file, pageTest } from "./support.js";
import { COLOURS, frames } from "./traces.js";

const three = file("three.json", ["a", "b", "c"].flatMap((name, index) => [
  { ph: "M", pid: index + 1, name: "process_name", args: { name } },
  { ph: "X", pid: index + 1, tid: index + 1, name: "work", ts: 0, dur: 30 - index },
]));

const title = (page, name) => page.locator(".title").filter({ has: page.getByText(name, { exact: true }) });
const listsTracks = (page, names) => eventually(async () => assert.deepEqual(await page.locator(".title .text").allInnerTexts(), names));
const isTall = (page, name, heightPx) => eventually(async () => assert.equal((await title(page, name).boundingBox()).height, heightPx));

pageTest("tracks move and resize by pointer and by keyboard, and the address keeps both", async (viewer, page) => {
  await viewer.visit(await agentOpen(three));
  await listsTracks(page, ["a", "b", "c"]);
  const { x, y } = await title(page, "a").boundingBox();
  await viewer.drag([x + 60, y + 10], [x + 60, y + 54]);
  await listsTracks(page, ["b", "c", "a"]);

  await title(page, "b").locator(".name").focus();
  for (const order of [["c", "b", "a"], ["c", "a", "b"]]) {
    await eventually(async () => assert.match(await page.locator(":focus").innerText(), /^b/));
    await page.keyboard.press("Alt+ArrowDown");
    await listsTracks(page, order);
  }
  await title(page, "a").locator(".name").press("Shift+ArrowDown");
  await isTall(page, "a", 16 * 1.25 + 6);
  await viewer.drag([x + 60, y + 20], [x + 60, y + 64]);
  await isTall(page, "c", 16 * 3 + 6);

  await eventually(() => assert.match(page.url(), /height=\d_300/));
  await page.reload();
  await listsTracks(page, ["c", "a", "b"]);
  await isTall(page, "c", 16 * 3 + 6);
  await viewer.command("reset the order");
  await listsTracks(page, ["a", "b", "c"]);
});

pageTest("a link reproduces the scrolling, and the table as it was sorted and filtered", async (viewer, page) => {
  await viewer.visit(await agentOpen(frames));
  await viewer.tab("Slices");
  await page.getByRole("button", { name: "self", exact: true }).click();
  await page.getByLabel("Filter rows").fill("a");
  await title(page, "main").hover();
  await page.getByRole("button", { name: "Resize main" }).click();
  // There is nothing to scroll until the worker has laid out the taller track.
  await isTall(page, "main", 2 * 16 * 3 + 6);
  await page.mouse.wheel(0, 40);
  await eventually(() => assert.match(page.url(), /top=40&/));
  const { y } = await title(page, "loader").boundingBox();

  await page.reload();
  await viewer.shows(["name"], [["paint"], ["frame"], ["layout"]]);
  await eventually(async () => assert.equal((await title(page, "loader").boundingBox()).y, y));
}, { viewport: { width: 1024, height: 420 } });

pageTest("tracks can be hidden, and collapse to their activity", async (viewer, page) => {
  await viewer.open(frames);
  await title(page, "loader").hover();
  await page.getByRole("button", { name: "Hide loader" }).click();
  await listsTracks(page, ["game", "main"]);
  await page.getByRole("button", { name: "Show 1 hidden" }).click();
  await listsTracks(page, ["game", "main", "loader"]);

  await title(page, "game").locator(".name").click();
  await listsTracks(page, ["game"]);
  assert.notEqual(await viewer.colourAt(await viewer.point("game", 0.45, 0.5)), COLOURS.paper);
  await viewer.paints("game", 0.49, COLOURS.paper, 0.5);
});

pageTest("the tables give way to the tracks, until one is asked for", async (viewer, page) => {
  await viewer.open(frames);
  const { height } = await viewer.tracks.boundingBox();
  await page.keyboard.press("q");
  await eventually(async () => assert.ok((await viewer.tracks.boundingBox()).height > height + 200));

  await page.keyboard.press(":");
  await page.locator("textarea:focus").waitFor();
  await page.keyboard.type("select 7 as n");
  await page.keyboard.press("Control+Enter");
  await viewer.shows(["n"], [["7"]]);
});

pageTest("only the slices that match are shown", async (viewer, page) => {
  await viewer.open(frames);
  const paint = await viewer.colourAt(await viewer.point("main", 0.3, 1));
  await page.getByRole("searchbox", { name: /^Search/ }).fill("hud");
  await page.getByRole("button", { name: "Only" }).click();

  await listsTracks(page, ["game", "main"]);
  await viewer.paints("main", 0.3, paint);
  for (const share of [0.12, 0.85]) await viewer.paints("main", share, COLOURS.paper);
  await page.getByRole("searchbox", { name: /^Search/ }).fill("");
  await listsTracks(page, ["game", "main", "loader"]);
});

pageTest("slices take their colour from their name, their category or their cname", async (viewer, page) => {
  const slice = (name, cat, cname, at) => ({ ph: "X", pid: 1, tid: 1, name, cat, cname, ts: at, dur: 10 });
  const path = file("coloured.json", [slice("frame", "gfx", "good", 0), slice("frame", "io", "terrible", 10), slice("load", "io", "good", 20)]);
  await viewer.open(path);
  const colours = () => Promise.all([0.15, 0.45, 0.85].map(async (share) => viewer.colourAt(await viewer.point("Process", share))));
  const match = (expected) => eventually(async () => assert.deepEqual((await colours()).map((colour, _, all) => all.indexOf(colour)), expected));

  await match([0, 0, 2]);
  await page.getByRole("button", { name: "View", exact: true }).click();
  await page.getByLabel("Colour by category").check();
  await match([0, 1, 1]);
  await page.getByLabel("Colour by cname").check();
  await eventually(async () => assert.deepEqual(await colours(), [COLOURS.running, COLOURS.failed, COLOURS.running]));

  const { traceEvents } = JSON.parse(agent("convert", path, "--to", "chrome", "-o", "-"));
  assert.deepEqual(traceEvents.flatMap(({ cname }) => cname ?? []), ["good", "terrible", "good"]);
});

pageTest("two fingers zoom about the point between them", async (viewer, page) => {
  await viewer.open(frames);
  const session = await page.context().newCDPSession(page);
  const touch = async (type, ...shares) => {
    const points = await Promise.all(shares.map((share) => viewer.point("main", share)));
    await session.send("Input.dispatchTouchEvent", { type, touchPoints: points.map(([x, y], id) => ({ x, y, id })) });
  };
  await touch("touchStart", 0.4, 0.6);
  for (const reach of [0.2, 0.3, 0.4]) await touch("touchMove", 0.5 - reach, 0.5 + reach);
  await touch("touchEnd");

  // The fingers stay on 40 ms and 60 ms.
  await eventually(() => assert.deepEqual(viewer.span("view").map((ns) => Math.round(ns / 5e5) / 2), [37.5, 62.5]));
}, { hasTouch: true });

pageTest("a pasted trace opens, and a table is copied as CSV", async (viewer, page) => {
  await viewer.visitEmpty();
  await page.evaluate((text) => navigator.clipboard.writeText(text), readFileSync(frames, "utf8"));
  await page.keyboard.press("Control+v");
  await viewer.reaches("ready");
  await viewer.tab("Slices");
  await page.getByRole("button", { name: "Copy", exact: true }).click();

  const expected = agent("slices", frames, "--format", "csv");
  await eventually(async () => assert.equal(await page.evaluate(() => navigator.clipboard.readText()), expected));
}, { permissions: ["clipboard-read", "clipboard-write"] });

pageTest("a latency pair is drawn as an arrow between its threads", async (viewer, page) => {
  const instant = (tid, name, ts) => ({ ph: "i", s: "t", pid: 1, tid, name, ts, args: { id: 7 } });
  const named = (tid, name) => ({ ph: "M", pid: 1, tid, name: "thread_name", args: { name } });
  const ends = [instant(2, "other", 0), instant(3, "other", 1000)];
  await viewer.open(file("pairs.json", [named(2, "sender"), named(3, "taker"), instant(2, "send", 250), instant(3, "take", 650), ...ends]));
  await viewer.tab("Latency");
  for (const [label, value] of [["start", "send"], ["stop", "take"], ["key", "id"]]) {
    await page.getByRole("textbox", { name: label, exact: true }).fill(value);
    await page.keyboard.press("Enter");
  }
  await page.getByLabel("pairs").check();
  const [x, y] = await viewer.point("taker", 0.65);
  const atHead = () => viewer.colourAt([x - 4, y + 1]);
  assert.equal(await atHead(), COLOURS.paper);

  await eventually(async () => assert.equal((await viewer.rows("latency"))[0][0], "400 µs"));
  await viewer.clickRow("400 µs");
  await eventually(async () => assert.equal(await atHead(), COLOURS.text));
});
