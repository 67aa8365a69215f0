// The same code runs natively and in wasm, on one thread and on many, and must give the same bytes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { agent, agentOnOneCpu, file, pageTest, root, scratch } from "./support.js";
import { calls, schedule } from "./traces.js";

/** Out of order, and several times the size of the blocks that are parsed side by side. */
function largeJson() {
  const event = (index) => {
    const common = { pid: index % 3, tid: index % 7, name: `step ${index % 90}`, ts: ((index * 7919) % 40_009) * 1.001 };
    const kinds = [{ ph: "X", dur: (index % 13) / 4 }, { ph: "i" }, { ph: "C" }, { ph: "b", id: index }, { ph: "s", id: index % 500 }, { ph: "f", id: (index - 1) % 500 }];
    return { ...common, ...kinds[index % kinds.length], args: { size: index / 8 } };
  };
  const path = file("large.json", Array.from({ length: 40_000 }, (_, index) => event(index)));
  execFileSync("gzip", [path]);
  return `${path}.gz`;
}

function fixture(path) {
  copyFileSync(join(root, "tests/fixtures", path), join(scratch, basename(path)));
  return join(scratch, basename(path));
}

pageTest("the viewer, the agent, and the agent on one CPU write the same .twl", async (viewer, page) => {
  const json = largeJson();
  agent("convert", json, "--to", "perfetto", "-o", "large.pftrace");
  const sources = [json, join(scratch, "large.pftrace"), calls, schedule, fixture("kernel/system.dat.zst"), fixture("kernel/all.txt.zst")];
  for (const source of sources) {
    agent("convert", basename(source), "-o", "many.twl");
    agentOnOneCpu("convert", basename(source), "-o", "one.twl");
    await viewer.open(source);
    await page.getByRole("button", { name: "Export", exact: true }).click();
    const saved = await viewer.download(() => page.getByRole("button", { name: /\.twl$/ }).click());

    const [many, one, wasm] = [join(scratch, "many.twl"), join(scratch, "one.twl"), saved].map((path) => readFileSync(path));
    assert.ok(many.equals(one), `${source} on one CPU`);
    assert.ok(many.equals(wasm), `${source} in wasm`);
  }
});
