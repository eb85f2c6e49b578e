import assert from "node:assert/strict";
import { existsSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ProgramError, isDriverBusy, measure, read } from "../../src/program/process";
import { DEFAULTS, type Settings, toArguments } from "../../src/recording/settings";
import { Storage } from "../../src/recording/storage";
import { WPERF, clientOf, needing, scratch } from "../support";

const node = (script: string, ...args: string[]) => ({
  program: process.execPath,
  args: ["-e", script, ...args],
  log: () => undefined,
});
const neverStopped = new AbortController().signal;

test("output has no limit, and no character is split", async () => {
  assert.equal(await read(node("process.stdout.write('€'.repeat(3e6))")), "€".repeat(3e6));
});

test("no shell sees the arguments", async () => {
  assert.equal(await read(node("process.stdout.write(process.argv[1])", "$(echo a); *")), "$(echo a); *");
});

test("a failure gives the last error, and a busy driver is told from others", async () => {
  const failing = (text: string) =>
    measure(node("console.error(process.argv[1]); process.exit(1)", text), neverStopped);
  await assert.rejects(failing("error: the target's\nerror: wperf's"), { message: "wperf's" });
  await assert.rejects(failing("error: another"), (error) => !isDriverBusy(error));
  await assert.rejects(
    failing("error: locked\nwarning: other WindowsPerf process acquired the wperf-driver."),
    isDriverBusy,
  );
});

test("a killed recorder is not explained by what the target said", async () => {
  const script = "fs.writeSync(2, 'error: from the target'); process.kill(process.pid, 'SIGKILL')";
  await assert.rejects(measure(node(script), neverStopped), { message: "wperf was ended by SIGKILL" });
});

test("a missing or a wrong program names the setting", async () => {
  await assert.rejects(clientOf(join(scratch(), "absent")).doctor(), /was not found.*wperf\.path/);
  await assert.rejects(clientOf("echo").doctor(), /no JSON.*wperf\.path/);
});

test("a file that is no profile gives the program's reason", needing(WPERF), async () => {
  const file = join(scratch(), "notes.json");
  writeFileSync(file, "{}");
  await assert.rejects(
    clientOf().profile({ files: [file], options: [] }),
    (error) => error instanceof ProgramError && error.message.includes("notes.json"),
  );
});

test("the program describes this machine", needing(WPERF), async () => {
  const { events, cores } = await clientOf().machine();
  assert.ok(events.some(({ name }) => name === "cpu-clock"));
  assert.ok(cores.length > 0);
});

test("stopping a run keeps its samples", needing(WPERF), async () => {
  const file = join(scratch(), "run.data");
  const stop = new AbortController();
  const client = clientOf(WPERF, (text) => /^warm$/m.test(text) && stop.abort());
  const script = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; echo warm; while :; do :; done";
  const settings = {
    ...DEFAULTS,
    executable: "sh",
    arguments: `-c '${script}'`,
    callStacks: false,
    disassembly: false,
  };
  await client.measure(toArguments(settings, ["--data", file]), stop.signal);
  const { runs, events } = await client.profile({ files: [file], options: [] });
  assert.ok(events.some(({ samples }) => samples > 0));
  assert.ok(runs[0]?.wall_time, "the recorder finished its file, and was not killed");
});

test("the program takes the page's timeline", needing(WPERF), async () => {
  const file = join(scratch(), "run.data");
  const settings: Settings = {
    ...DEFAULTS,
    mode: "count",
    executable: "sleep",
    arguments: "60",
    timeout: "50ms",
    rounds: "2",
  };
  await clientOf().measure(toArguments(settings, ["--data", file, "--output-csv", `${file}.csv`]), neverStopped);
  assert.equal((await clientOf().profile({ files: [file], options: [] })).counts?.timeline.length, 2);
});

test("only recordings that are both old and closed are deleted", async () => {
  const storage = new Storage(scratch());
  const files = [await storage.newFile(), await storage.newFile(), await storage.newFile()];
  for (const file of files) writeFileSync(file, "");
  for (const file of files.slice(0, 2)) utimesSync(file, 0, 0);
  await storage.prune(files.slice(0, 1));
  assert.deepEqual(files.map(existsSync), [true, false, true]);
});

test("several runs are lent as a folder", async () => {
  const storage = new Storage(scratch());
  const file = await storage.newFile();
  writeFileSync(file, "");
  assert.equal(await storage.asOnePath([file, file], async (folder) => readdirSync(folder).length), 2);
  assert.equal(readdirSync(storage.folder).length, 1);
});
