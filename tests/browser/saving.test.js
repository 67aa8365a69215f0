// Reports that the viewer saves, and what it does when a worker crashes.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { agent, agentOpen, eventually, host, pageTest, scratch } from "./support.js";
import { frames, slices } from "./traces.js";

const REPORT = /^Report.*\.html$/;
const secretive = slices("secretive.json", [["login", 0, 10, { password: "hunter2" }], ["fetch", 50, 50]]);

const WAYS_IN = {
  "a served page": () => agentOpen(secretive),
  "a static site": () => (agent("report", secretive, "--no-mask", "-o", "site/"), `${host}site/`),
  "a report": () => (agent("report", secretive, "--no-mask", "-o", "first.html"), pathToFileURL(join(scratch, "first.html")).href),
};

for (const [way, address] of Object.entries(WAYS_IN)) {
  pageTest(`${way} saves a report with its view and notes, and without credentials`, async (viewer, page) => {
    await viewer.visit(await address());
    await viewer.tab("Slices");
    await viewer.clickRow("login");
    await viewer.says(viewer.details, /password\s+hunter2/);
    await page.keyboard.press("f");
    await page.keyboard.press("m");
    await page.locator(".marker").fill('"slow" </script> token=hunter2');
    await page.keyboard.press("Enter");
    const saved = await viewer.export(REPORT);
    await viewer.says(page.getByRole("status").filter({ hasText: "masked" }), /credentials: 1$/);

    assert.doesNotMatch(readFileSync(saved, "utf8") + agent("events", saved), /hunter2/);
    await page.context().setOffline(true);
    await viewer.visit(pathToFileURL(saved).href);
    await viewer.says(viewer.details, /^login[^]*password\s+\[masked\]/);
    assert.equal(await page.locator(".marker").inputValue(), '"slow" </script> token=[masked]');
    await eventually(() => assert.deepEqual(viewer.span("view"), [0, 12.5e6]));
    await viewer.query("select count(*) as n from slices");
    await viewer.shows(["n"], [["2"]]);
  });
}

pageTest("a saved report shows the same of each command line as the agent's, or all of it on request", async (viewer, page) => {
  const log = join(scratch, "commands.strace");
  writeFileSync(log, [
    '7 1.000000 execve("/bin/sh", ["sh", "-c", "sshpass -p marmot ssh && cc -c parser.c"], 0x1 /* 1 var */) = 0 <0.001000>',
    '8 1.002000 execve("/bin/app", ["app", "--password", "k9&Qv heron.c", "login", "swordfish"], 0x1 /* 1 var */) = 0 <0.001000>',
    "",
  ].join("\n"));
  const commands = (report) => JSON.parse(agent("tasks", report, "--format", "json")).map((task) => task.cmdline).sort();
  await viewer.open(log);
  await page.keyboard.press("m");
  await page.locator(".marker").fill("Slow here: redis-cli -a gannet");
  await page.keyboard.press("Enter");
  const saved = await viewer.export(REPORT);
  agent("report", log, "-o", "commands.html");

  assert.deepEqual(commands(saved), ["app --password [masked] login [masked]", "sh -c sshpass -p [masked] ssh && cc -c parser.c"]);
  assert.equal(agent("events", saved), agent("events", join(scratch, "commands.html")));
  assert.match(readFileSync(saved, "utf8"), /Slow\+here/);
  assert.doesNotMatch(readFileSync(saved, "utf8") + agent("events", saved), /marmot|heron\.c|swordfish|gannet/);

  await page.getByRole("button", { name: "Export", exact: true }).click();
  await page.getByLabel("Mask credentials").uncheck();
  await page.keyboard.press("Escape");
  assert.deepEqual(commands(await viewer.export(REPORT)), commands(log));
});

pageTest("masking can be turned off, and a file that has changed since is saved as it was read", async (viewer, page) => {
  const changing = join(scratch, "changing.json");
  copyFileSync(secretive, changing);
  await viewer.open(changing);
  copyFileSync(frames, changing);
  await page.getByRole("button", { name: "Export", exact: true }).click();
  await page.getByLabel("Mask credentials").uncheck();
  await page.keyboard.press("Escape");

  assert.match(agent("events", await viewer.export(REPORT)), /hunter2/);
});

pageTest("the tracks answer while an export is stuck, and it can be cancelled", async (viewer, page) => {
  await viewer.visit(`${host}bare/viewer.html?url=../frames.json`);
  await page.context().route("**/frames.json", () => {});
  await page.getByRole("button", { name: "Export", exact: true }).click();
  await page.getByRole("button", { name: /\.twl$/ }).click();
  await page.mouse.click(...(await viewer.point("main", 0.3, 1)));
  await viewer.says(viewer.details, /^paint/);

  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByText("Writing").waitFor({ state: "detached" });
  await viewer.reaches("ready");
});

pageTest("the picture has the tracks' pixels", async (viewer, page) => {
  await viewer.open(frames);
  const [[x, y], tracks] = [await viewer.point("main", 0.3, 1), await viewer.tracks.boundingBox()];
  const png = readFileSync(await viewer.export(/\.png$/)).toString("base64");
  await page.evaluate(async ([png, { x, y, width, height }]) => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(png), (letter) => letter.charCodeAt(0))]));
    const canvas = Object.assign(document.createElement("canvas"), { id: "saved", width: image.width, height: image.height });
    canvas.style = `position: fixed; left: ${x + width - image.width}px; top: ${y + height - image.height}px`;
    document.body.appendChild(canvas).getContext("2d").drawImage(image, 0, 0);
  }, [png, tracks]);

  assert.equal(await viewer.colourAt([x, y], page.locator("#saved")), await viewer.colourAt([x, y]));
  assert.notEqual(await viewer.colourAt([x, y]), await viewer.colourAt(await viewer.point("main", 0.45, 1)));
});

/** Makes the next call that a worker's module makes to the clock end as a trap does. */
async function crash(viewer, page) {
  const trap = () => {
    Date.now = () => {
      throw new WebAssembly.RuntimeError("memory access out of bounds");
    };
  };
  await eventually(() => assert.equal(page.workers().length, 1));
  const point = await viewer.point("main", 0.3);
  await page.workers()[0].evaluate(trap);
  await page.mouse.move(...point);
  await page.mouse.move(0, 0);
}

pageTest("a crash is shown and the trace comes back: with its view, then without, and then not at all", async (viewer, page) => {
  const dismiss = async () => {
    await page.getByRole("button", { name: "Dismiss" }).click();
    await viewer.reaches("ready");
  };
  await page.clock.setFixedTime(Date.now());
  await viewer.open(frames);
  await viewer.tab("Slices");
  await page.keyboard.press("m");
  await crash(viewer, page);
  await viewer.says(page.getByRole("alert"), /^frames\.json: the viewer stopped: .*out of bounds\. It was started again/);
  await dismiss();
  await viewer.clickRow("decode");
  await viewer.says(viewer.details, /^decode/);
  assert.equal(await page.locator(".marker").inputValue(), "Marker 1");

  await crash(viewer, page);
  await dismiss();
  await viewer.says(page.getByRole("tab", { selected: true }), /Files/);
  assert.equal(await page.locator(".marker").inputValue(), "Marker 1");

  await crash(viewer, page);
  await page.getByRole("button", { name: "Open files", exact: true }).waitFor();
  await viewer.reaches("error");
  await viewer.drop([frames]);
  await viewer.reaches("ready");
}, { expectedFaults: /out of bounds/ });
