// Load, zoom and tables in Firefox, which is driven by WebDriver BiDi.
import assert from "node:assert/strict";
import { test } from "node:test";
import { launch } from "puppeteer-core";
import { agentOpen, eventually, host, programPath, readColour, readRows, viewerUrl } from "./support.js";
import { COLOURS, frames, schedule } from "./traces.js";

// Whatever Firefox asks of the internet by itself goes to our own server, which has nothing for it.
const proxied = ["http", "ssl"].flatMap((kind) => [[`network.proxy.${kind}`, "127.0.0.1"], [`network.proxy.${kind}_port`, Number(new URL(host).port)]]);
const extraPrefsFirefox = {
  ...Object.fromEntries(proxied),
  "network.proxy.type": 1,
  "network.proxy.allow_bypass": false,
  "network.proxy.failover_direct": false,
  "network.dns.disabled": true,
};

test("in Firefox a trace loads, zooms and fills its tables, and SQL runs", async (context) => {
  const executablePath = process.env.FIREFOX ?? programPath("firefox-esr");
  const browser = await launch({ browser: "firefox", executablePath, extraPrefsFirefox, timeout: 120_000, defaultViewport: { width: 1400, height: 900 } });
  context.after(() => browser.close());
  const [page, faults] = [await browser.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.setDefaultTimeout(90_000);
  const shows = (columns, rows) => eventually(async () => assert.deepEqual(await page.$eval("[role=grid]", readRows, columns), rows));

  await page.goto(viewerUrl);
  await (await page.waitForSelector("#pick-files")).uploadFile(schedule);
  await page.waitForSelector("body[data-state=ready]");
  await shows(["name", "running", "blocked"], [["writer", "50.0 ms", "40.0 ms"], ["holder", "50.0 ms", "0 ns"]]);

  const [tracks, band] = await Promise.all(["#tracks", ".title:has([title^=writer])"].map(async (selector) => (await page.$(selector)).boundingBox()));
  const at = (share) => [Math.round(tracks.x + tracks.width * share), Math.round(band.y + 5)];
  const paints = (share, colour) => eventually(async () => assert.equal(await page.$eval("#tracks", readColour, at(share)), colour));
  await paints(0.15, COLOURS.running);
  await page.mouse.move(...at(0.65));
  await page.keyboard.down("Control");
  await eventually(async () => {
    await page.mouse.wheel({ deltaY: -100 });
    assert.equal(await page.$eval("#tracks", readColour, at(0.15)), COLOURS.runnable);
  });
  await page.keyboard.up("Control");
  await page.mouse.click(...at(0.15));
  await eventually(async () => assert.match(await page.$eval(".details", (details) => details.innerText), /^runnable[^]*holder 12/));

  // This time the trace comes by ranged requests.
  await page.goto(`${await agentOpen(frames)}#tab=sql&sql=${encodeURIComponent("select count(*) as n from slices")}`);
  await shows(["n"], [["6"]]);
  assert.deepEqual(faults, []);
});
