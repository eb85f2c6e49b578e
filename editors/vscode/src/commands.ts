// The commands of the palette and the menus.

import { dirname } from "node:path";
import * as vscode from "vscode";
import { type Feedback, withProgress } from "./feedback";
import type { Client } from "./program/client";
import { isDriverBusy } from "./program/process";
import type { SettingsPage } from "./recording/page";
import type { Recorder, Request } from "./recording/recorder";
import { problems } from "./recording/settings";
import { joinWords, splitWords } from "./recording/words";
import { changedBetween, isOfDebugFile, wrongBuild } from "./results/builds";
import type { Reports } from "./results/reports";
import type { Result, Results } from "./results/results";
import { summary } from "./results/rows";
import type { Node } from "./results/tree";
import type { Sources } from "./sources/sources";
import { withoutIcons } from "./text";

export interface Services {
  client: Client;
  feedback: Feedback;
  log: vscode.OutputChannel;
  page: SettingsPage;
  recorder: Recorder;
  reports: Reports;
  results: Results;
  sources: Sources;
  showInTree: (result: Result) => Thenable<void>;
}

/** Changes the setting where it is in force, since a workspace's value overrides the user's. */
function toggleInclusive(): Thenable<void> {
  const settings = vscode.workspace.getConfiguration("wperf");
  const isGlobal = settings.inspect("inclusive")?.workspaceValue === undefined;
  return settings.update("inclusive", !settings.get("inclusive"), isGlobal);
}

export function registerCommands(services: Services): vscode.Disposable[] {
  const { feedback, log, page, recorder, reports, results } = services;
  /** A menu passes the row that it was opened on. From the palette, the user picks a result. */
  const onResult =
    (action: (result: Result) => unknown, fits: (result: Result) => boolean = () => true) =>
    async (node?: Node) => {
      const result = node?.result ?? (await pick(results.all.filter(fits), "Choose a result"));
      if (result) await action(result);
    };
  const commands: Record<string, (...args: never[]) => unknown> = {
    record: () =>
      problems(recorder.settings).length > 0 ? page.show() : record(services, { settings: recorder.settings }),
    rerunRecord: onResult(
      (into) => into.entry.settings && record(services, { settings: into.entry.settings, into }),
      ({ entry }) => entry.settings !== undefined,
    ),
    cancelRecord: () => recorder.cancel(),
    showSamplingSettings: () => page.show(),
    openResultFile: (file?: unknown) => openFiles(services, [file]),
    openFromExplorer: (clicked: vscode.Uri, selected?: vscode.Uri[]) => openFiles(services, selected ?? [clicked]),
    closeResultFile: onResult((result) => results.close(result)),
    selectActiveResultFile: onResult((result) => results.activate({ result })),
    clearActiveResultFileSelection: () => results.activate(undefined),
    clearAllSampleResults: () => results.clear(),
    showFlameGraph: onResult(
      (result) => reports.show(result, "Flame graph"),
      ({ profile }) => profile.events.length > 0,
    ),
    showReport: onResult((result) => reports.show(result, result.profile.events.length > 0 ? "Functions" : "Counts")),
    compare: (node?: Node) => compare(services, node?.result),
    readWithOptions: onResult((result) => readWithOptions(services, result)),
    saveResult: onResult((result) => save(services, result)),
    openRow: (node: Node) => openRow(services, node),
    locateSource: (node: Node) => locateSource(services, node),
    toggleInclusive,
    checkInstallation: () => feedback.checkInstallation(),
    showLog: () => log.show(),
  };
  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`wperf.${name}`, async (...args: never[]) => {
      try {
        await command(...args);
      } catch (error) {
        feedback.error(error);
      }
    }),
  );
}

async function pick(results: readonly Result[], title: string): Promise<Result | undefined> {
  if (results.length === 0) throw new Error("no loaded result suits this command; record one, or open a file");
  if (results.length === 1) return results[0];
  const items = results.map((result) => ({
    label: withoutIcons(result.entry.title),
    description: withoutIcons(summary(result.profile, result.entry.options)),
    result,
  }));
  return (await vscode.window.showQuickPick(items, { title }))?.result;
}

async function record(services: Services, request: Request): Promise<void> {
  try {
    const result = await services.recorder.record(request);
    await services.showInTree(result);
    warnOfWrongBuild(services, result);
    if (request.into) warnOfRebuild(services, request.into, result);
  } catch (error) {
    services.feedback.error(
      error,
      isDriverBusy(error) ? { "Retry with --force-lock": () => record(services, { ...request, forceLock: true }) } : {},
    );
  }
}

function warnOfRebuild({ feedback, reports }: Services, before: Result, after: Result): void {
  const changed = after !== before && changedBetween(before.profile, after.profile);
  if (!changed) return;
  feedback.warn(`${changed} has changed since ${before.entry.title}, so this run is a result of its own`, {
    Compare: () => reports.compare(before, after),
  });
}

function warnOfWrongBuild(services: Services, result: Result): void {
  const reason = wrongBuild(result.profile);
  if (!reason) return;
  const [problem, action] = isOfDebugFile(reason)
    ? ["a PDB or debug file is not of the recorded build: locate the right one", "Locate Debug File…"]
    : ["an executable is not the recorded one: locate that build", "Locate Executable…"];
  services.feedback.warn(`${problem}, or record again. There is ${reason}`, {
    [action]: () => locateExecutable(services, result),
  });
}

/** The folder goes in the settings, so that comparisons and saved copies have the names too. */
async function locateExecutable(services: Services, result: Result): Promise<void> {
  const [file] =
    (await vscode.window.showOpenDialog({ title: "That file of the recorded build, under its own name" })) ?? [];
  if (!file) return;
  const settings = vscode.workspace.getConfiguration("wperf");
  const folders = new Set([...settings.get<string[]>("symbolPaths", []), dirname(file.fsPath)]);
  await settings.update("symbolPaths", [...folders], !vscode.workspace.workspaceFolders);
  warnOfWrongBuild(services, await services.results.reread(result, result.entry.options));
}

async function openFiles(services: Services, given: readonly unknown[]): Promise<void> {
  const { results, feedback, showInTree } = services;
  const named = given.filter((each) => each instanceof vscode.Uri);
  const dialog = { title: "Open a recording, perf.data or another tool's output", canSelectMany: true };
  for (const { fsPath } of named.length > 0 ? named : ((await vscode.window.showOpenDialog(dialog)) ?? [])) {
    try {
      // The name alone would not do, as every recording of perf's is perf.data.
      const title = vscode.workspace.asRelativePath(fsPath);
      const result = await results.open({ title, files: [fsPath], options: [] });
      await showInTree(result);
      warnOfWrongBuild(services, result);
    } catch (error) {
      feedback.error(error);
    }
  }
}

async function openRow({ results, sources }: Services, { result, row: { event, at } }: Node): Promise<void> {
  results.activate({ result, event });
  if (at) await sources.reveal(result, [at.file], at.line);
}

async function locateSource(services: Services, node: Node): Promise<void> {
  const path = node.row.at && node.result.profile.files[node.row.at.file]?.path;
  if (path && (await services.sources.ask(path))) await openRow(services, node);
}

async function compare({ results, reports }: Services, given?: Result): Promise<void> {
  if (results.all.length < 2) throw new Error("a comparison needs two results; record again, or open another file");
  const after = given ?? (await pick(results.all, "Compare: the result after the change"));
  if (!after) return;
  const before = await pick(
    results.all.filter((other) => other !== after),
    "Compare: the result before the change",
  );
  if (before) await reports.compare(before, after);
}

async function readWithOptions({ results }: Services, result: Result): Promise<void> {
  const text = await vscode.window.showInputBox({
    title: "Flags for wperf export",
    prompt: "Such as -m topdown, --inlines, --thread NAME, --time 1..2 or --pe_file FILE",
    value: joinWords(result.entry.options),
    validateInput: (value) => (splitWords(value) ? undefined : "A quote is not closed."),
  });
  if (text !== undefined) await results.reread(result, splitWords(text) ?? []);
}

async function save({ client, results }: Services, result: Result): Promise<void> {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const target = await vscode.window.showSaveDialog({
    defaultUri: folder && vscode.Uri.joinPath(folder, "wperf.data"),
  });
  if (!target) return;
  await results.refresh(result);
  const { entry } = result;
  await withProgress(`Saving ${entry.title}`, (cancel) => client.save(entry, target.fsPath, cancel));
}
