import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Client } from "../../src/program/client";
import { identify, isWrongPath } from "../../src/program/identify";
import { ProgramError, isDriverBusy, measure, read } from "../../src/program/process";
import { DEFAULTS, type Settings, toArguments } from "../../src/recording/settings";
import { Storage } from "../../src/recording/storage";
import { changedBetween, isOfDebugFile, wrongBuild } from "../../src/results/builds";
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

test("each kind of wrong path says what it is, and names the setting, whatever was asked", async () => {
  const folder = scratch();
  writeFileSync(join(folder, "text"), "");
  writeFileSync(join(folder, "windowsperf"), "#!/bin/sh\necho WindowsPerf ver. 4.0.0", { mode: 0o755 });
  const cases = {
    [join(folder, "absent")]: "was not found;",
    [join(folder, "text/wperf")]: "was not found;",
    "wperf-absent": "was not found on the PATH;",
    [folder]: "is a folder;",
    [join(folder, "text")]: "is not executable;",
    [join(folder, "windowsperf")]: "is WindowsPerf's program",
    true: "does not answer as wperf does;",
    false: "does not answer as wperf does;",
    echo: "does not answer as wperf does;",
  };
  for (const [program, reason] of Object.entries(cases)) {
    const client = clientOf(program);
    const input = { files: ["a"], options: [] };
    for (const ask of [() => client.doctor(), () => client.report(input), () => client.measure([], neverStopped)]) {
      await assert.rejects(ask, (error: Error) => {
        assert.ok(error.message.startsWith(`'${program}' ${reason}`), error.message);
        return isWrongPath(error) && error.message.endsWith("wperf.path");
      });
    }
  }
});

test("a working folder that is gone is not blamed on the path", async () => {
  await assert.rejects(identify({ program: "true", cwd: join(scratch(), "gone") }), /the folder '.*gone' is gone/);
});

test("a rebuilt executable is named, and the recorded build gives the names back", needing(WPERF), async () => {
  const folder = scratch();
  const [program, file, kept] = [join(folder, "orbit"), join(folder, "run.data"), join(scratch(), "orbit")];
  const build = (level: string) => execFileSync("gcc", ["-g", level, "test/end-to-end/orbit.c", "-o", program]);
  const input = { files: [file], options: [] };
  build("-O1");
  copyFileSync(program, kept);
  await clientOf().measure(["record", "--no-symbols", "--data", file, "--", program, "200"], neverStopped);
  const recorded = await clientOf().profile(input);
  assert.equal(wrongBuild(recorded), undefined);

  build("-O2");
  assert.match(wrongBuild(await clientOf().profile(input)) ?? "", /^no name for .* in orbit: .*orbit is another build/);
  assert.equal(isOfDebugFile(wrongBuild(await clientOf().profile(input)) ?? ""), false);
  assert.equal(isOfDebugFile("no name for 9 samples in app.exe: app.pdb is of another build (A1, not B1)"), true);
  const located = new Client(() => ({ program: WPERF, symbolPaths: [dirname(kept)], log: () => undefined }));
  assert.equal(wrongBuild(await located.profile(input)), undefined);

  await clientOf().measure(["record", "--data", file, "--", program, "200"], neverStopped);
  assert.equal(changedBetween(recorded, await clientOf().profile(input)), "orbit");
  assert.equal(changedBetween(recorded, recorded), undefined);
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

test("several runs are passed as a folder", async () => {
  const storage = new Storage(scratch());
  const file = await storage.newFile();
  writeFileSync(file, "");
  assert.equal(await storage.asOnePath([file, file], async (folder) => readdirSync(folder).length), 2);
  assert.equal(readdirSync(storage.folder).length, 1);
});
