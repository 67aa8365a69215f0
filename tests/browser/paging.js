// Opens a hosted trace, zooms in it, and prints what that took as JSON. The paging benchmark runs it.
//
//   node paging.js URL LOG      LOG is the server's, with the size of each answer for a trace on a line
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const [url, log] = process.argv.slice(2);
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
const system = await browser.newBrowserCDPSession();
const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const sentMb = () => sum(readFileSync(log, "utf8").split("\n").map(Number)) / 1e6;

async function memoryMb() {
  const { processInfo } = await system.send("SystemInfo.getProcessInfo");
  return sum(processInfo.map(({ id }) => Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${id}/smaps_rollup`, "utf8"))[1]))) / 1e3;
}

async function untilQuiet() {
  for (let before; before !== sentMb(); await sleep(600)) before = sentMb();
  peakMb = Math.max(peakMb, await memoryMb());
}

/** Opens the trace afresh, and gives what `use` then transferred. */
async function megabytesFor(use) {
  await page.goto("about:blank");
  await page.goto(url);
  await page.locator("body[data-state=ready]").waitFor();
  await untilQuiet();
  const before = sentMb();
  await use();
  await untilQuiet();
  return sentMb() - before;
}

function viewNs() {
  const [start, end] = new URLSearchParams(new URL(page.url()).hash.slice(1)).get("view").split("_").map(Number);
  return end - start;
}

/** A notch of the wheel zooms by 1.4. */
async function zoomToMicrosecond(x, rest) {
  await page.mouse.move(x, 400);
  await page.keyboard.down("Control");
  for (let notches = Math.ceil(Math.log(viewNs() / 1000) / Math.log(1.4)); notches > 0; notches--) {
    await page.mouse.wheel(0, -100);
    await rest(notches);
  }
  await page.keyboard.up("Control");
  await untilQuiet();
  if (viewNs() > 1001) throw new Error(`the zoom ended at ${viewNs()} ns`);
}

/** Runs in the page, with one turn of the wheel a frame. */
async function frameTimesMs() {
  const { document, innerWidth, requestAnimationFrame, WheelEvent } = globalThis;
  const at = { clientX: innerWidth * 0.6, clientY: 400, bubbles: true, cancelable: true };
  const times = [];
  for (const wheel of [{ ctrlKey: true, deltaY: -8 }, { deltaX: 40 }, { ctrlKey: true, deltaY: 8 }]) {
    for (let frame = 0; frame < 80; frame++) {
      await new Promise(requestAnimationFrame);
      times.push(performance.now());
      document.elementFromPoint(at.clientX, at.clientY).dispatchEvent(new WheelEvent("wheel", { ...at, ...wheel }));
    }
  }
  return times.slice(1).map((time, index) => time - times[index]).sort((one, other) => one - other);
}

await sleep(2000);
const [emptyMb, atStartMb] = [await memoryMb(), sentMb()];
let peakMb = emptyMb;

await page.addInitScript(() => {
  const note = () => globalThis.document.body?.dataset.state === "ready" && (globalThis.readyMs ??= performance.now());
  new globalThis.MutationObserver(note).observe(globalThis.document, { subtree: true, attributeFilter: ["data-state"] });
});
await page.goto(url);
await page.locator("body[data-state=ready]").waitFor();
await untilQuiet();
const figures = { first_frame_s: (await page.evaluate(() => globalThis.readyMs)) / 1000, first_frame_mb: sentMb() - atStartMb };
const frames = await page.evaluate(frameTimesMs);
figures.frame_p95_ms = frames[Math.floor(frames.length * 0.95)];
await untilQuiet();

const zooms = [];
for (const x of [300, 800, 1250]) zooms.push(await megabytesFor(() => zoomToMicrosecond(x, () => sleep(40))));
figures.zoom_mb = Math.max(...zooms);
figures.halting_zoom_mb = await megabytesFor(() => zoomToMicrosecond(800, (left) => (left % 3 ? sleep(40) : untilQuiet())));
console.log(JSON.stringify({ ...figures, memory_mb: peakMb - emptyMb }));
await browser.close();
