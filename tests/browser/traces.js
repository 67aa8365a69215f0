// Small traces whose answers are arithmetic.
import { file } from "./support.js";

export const COLOURS = { paper: "#ffffff", running: "#3cb48c", runnable: "#f5b942", sleeping: "#dfe4ec", blocked: "#c77cf0", failed: "#e8705f", text: "#1c2430" };

const slice = (tid, name, startMs, lengthMs, args) => ({ ph: "X", pid: 1, tid, name, ts: startMs * 1e3, dur: lengthMs * 1e3, args });
const threadName = (tid, name) => ({ ph: "M", pid: 1, tid, name: "thread_name", args: { name } });

/** 100 ms: two frames on `main`, and a flow from the first to `decode` on `loader`. */
export const frames = file("frames.json", [
  { ph: "M", pid: 1, name: "process_name", args: { name: "game" } },
  threadName(2, "main"),
  threadName(3, "loader"),
  slice(2, "frame", 0, 40),
  slice(2, "layout", 5, 10),
  slice(2, "paint", 20, 15, { target: { surface: "hud" } }),
  slice(2, "frame", 50, 50),
  slice(2, "paint", 60, 30),
  slice(3, "decode", 42, 6, { path: "grass.png" }),
  { ph: "s", pid: 1, tid: 2, name: "load", cat: "io", id: 1, ts: 10e3 },
  { ph: "f", bp: "e", pid: 1, tid: 3, name: "load", cat: "io", id: 1, ts: 43e3 },
]);

export function slices(name, events) {
  return file(name, [threadName(2, "main"), ...events.map((event) => slice(2, ...event))]);
}

const seconds = (ms) => (10 + ms / 1e3).toFixed(6);
const TASKS = { idle: ["swapper/0", 0], writer: ["writer", 11], holder: ["holder", 12] };
const line = (task, ms, event) => `${TASKS[task].join("-").padStart(20)} [000] d..2. ${seconds(ms)}: ${event}\n`;
const switched = (ms, from, state, to) => {
  const [[fromName, fromId], [toName, toId]] = [TASKS[from], TASKS[to]];
  const sides = `prev_comm=${fromName} prev_pid=${fromId} prev_prio=120 prev_state=${state} ==> next_comm=${toName} next_pid=${toId}`;
  return line(from, ms, `sched_switch: ${sides} next_prio=120`);
};

/** 100 ms on one CPU: `writer` runs 20, is blocked 40 until `holder` wakes it, waits 10 and runs 30. */
export const schedule = file(
  "schedule.txt",
  [
    "# tracer: nop\n",
    switched(0, "idle", "R", "writer"),
    switched(20, "writer", "D", "holder"),
    line("holder", 60, "sched_waking: comm=writer pid=11 prio=120 target_cpu=000"),
    switched(70, "holder", "S", "writer"),
    switched(100, "writer", "S", "idle"),
  ].join(""),
);

/** One second, in which the slower of two `fsync` calls takes 400 ms. */
export const calls = file(
  "calls.strace",
  `7 1700000000.000000 openat(AT_FDCWD, "/data/index", O_RDWR) = 3 <0.001000>
7 1700000000.100000 fsync(3</data/index>) = 0 <0.020000>
7 1700000000.200000 openat(AT_FDCWD, "/data/gone", O_RDONLY) = -1 ENOENT (No such file or directory) <0.002000>
7 1700000000.500000 fsync(4</data/journal>) = 0 <0.400000>
7 1700000000.999000 close(3</data/index>) = 0 <0.001000>
`,
);
