// Opens a hosted trace, zooms to a microsecond, and prints what that took as JSON. The paging benchmark runs it.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
const context = await browser.newContext({ viewport: { width: 1600, height: 1000 } });
let megabytes = 0;
context.on("response", (response) => {
  if (response.status() === 206) megabytes += Number(response.headers()["content-length"]) / 1e6;
});

const page = await context.newPage();
await page.goto(process.argv[2]);
await page.locator("body[data-state=ready]").waitFor();
const figures = { first_frame_s: (await page.evaluate(() => performance.now())) / 1000, first_frame_mb: megabytes };

await page.mouse.move(960, 400);
await page.keyboard.down("Control");
for (let step = 0; step < 100; step++) {
  await page.mouse.wheel(0, -100);
  await page.waitForTimeout(50);
}
console.log(JSON.stringify({ ...figures, zoom_mb: megabytes - figures.first_frame_mb }));
await browser.close();
