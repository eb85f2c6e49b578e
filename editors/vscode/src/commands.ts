// The commands of the palette and the menus.

import * as vscode from "vscode";
import { type Feedback, withProgress } from "./feedback";
import type { Client } from "./program/client";
import { isDriverBusy } from "./program/process";
import type { SettingsPage } from "./recording/page";
import type { Recorder, Request } from "./recording/recorder";
import { problems } from "./recording/settings";
import { joinWords, splitWords } from "./recording/words";
import type { Reports } from "./results/reports";
import type { Result, Results } from "./results/results";
import { summary } from "./results/rows";
import type { Node } from "./results/tree";
import type { Sources } from "./sources/sources";
import { withoutIcons } from "./text";

export interface Parts {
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

export function registerCommands(parts: Parts): vscode.Disposable[] {
  const { feedback, log, page, recorder, reports, results } = parts;
  /** A menu passes the row that it was opened on. From the palette, the user picks a result. */
  const onResult =
    (action: (result: Result) => unknown, fits: (result: Result) => boolean = () => true) =>
    async (node?: Node) => {
      const result = node?.result ?? (await pick(results.all.filter(fits), "Choose a result"));
      if (result) await action(result);
    };
  const commands: Record<string, (...args: never[]) => unknown> = {
    record: () =>
      problems(recorder.settings).length > 0 ? page.show() : record(parts, { settings: recorder.settings }),
    rerunRecord: onResult(
      (into) => into.entry.settings && record(parts, { settings: into.entry.settings, into }),
      ({ entry }) => entry.settings !== undefined,
    ),
    cancelRecord: () => recorder.cancel(),
    showSamplingSettings: () => page.show(),
    openResultFile: (file?: unknown) => openFiles(parts, [file]),
    openFromExplorer: (clicked: vscode.Uri, selected?: vscode.Uri[]) => openFiles(parts, selected ?? [clicked]),
    closeResultFile: onResult((result) => results.close(result)),
    selectActiveResultFile: onResult((result) => results.activate({ result })),
    clearActiveResultFileSelection: () => results.activate(undefined),
    clearAllSampleResults: () => results.clear(),
    showFlameGraph: onResult(
      (result) => reports.show(result, "Flame graph"),
      ({ profile }) => profile.events.length > 0,
    ),
    showReport: onResult((result) => reports.show(result, result.profile.events.length > 0 ? "Functions" : "Counts")),
    compare: (node?: Node) => compare(parts, node?.result),
    readWithOptions: onResult((result) => readWithOptions(parts, result)),
    saveResult: onResult((result) => save(parts, result)),
    openRow: (node: Node) => openRow(parts, node),
    locateSource: (node: Node) => locateSource(parts, node),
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

async function record(parts: Parts, request: Request): Promise<void> {
  try {
    await parts.showInTree(await parts.recorder.record(request));
  } catch (error) {
    parts.feedback.error(
      error,
      isDriverBusy(error) ? { "Retry with --force-lock": () => record(parts, { ...request, forceLock: true }) } : {},
    );
  }
}

async function openFiles({ results, feedback, showInTree }: Parts, given: readonly unknown[]): Promise<void> {
  const named = given.filter((each) => each instanceof vscode.Uri);
  const dialog = { title: "Open a recording, perf.data or another tool's output", canSelectMany: true };
  for (const { fsPath } of named.length > 0 ? named : ((await vscode.window.showOpenDialog(dialog)) ?? [])) {
    try {
      // The name alone would not do, as every recording of perf's is perf.data.
      const title = vscode.workspace.asRelativePath(fsPath);
      await showInTree(await results.open({ title, files: [fsPath], options: [] }));
    } catch (error) {
      feedback.error(error);
    }
  }
}

async function openRow({ results, sources }: Parts, { result, row: { event, at } }: Node): Promise<void> {
  results.activate({ result, event });
  const path = at && result.profile.files[at.file]?.path;
  if (path) await sources.reveal(result.profile, path, at.line);
}

async function locateSource(parts: Parts, node: Node): Promise<void> {
  const path = node.row.at && node.result.profile.files[node.row.at.file]?.path;
  if (path && (await parts.sources.ask(path))) await openRow(parts, node);
}

async function compare({ results, reports }: Parts, given?: Result): Promise<void> {
  if (results.all.length < 2) throw new Error("a comparison needs two results; record again, or open another file");
  const after = given ?? (await pick(results.all, "Compare: the result after the change"));
  if (!after) return;
  const before = await pick(
    results.all.filter((other) => other !== after),
    "Compare: the result before the change",
  );
  if (before) await reports.compare(before, after);
}

async function readWithOptions({ results }: Parts, result: Result): Promise<void> {
  const text = await vscode.window.showInputBox({
    title: "Flags for wperf export",
    prompt: "Such as -m topdown, --inlines, --thread NAME, --time 1..2 or --pe_file FILE",
    value: joinWords(result.entry.options),
    validateInput: (value) => (splitWords(value) ? undefined : "A quote is not closed."),
  });
  if (text !== undefined) await results.reread(result, splitWords(text) ?? []);
}

async function save({ client, results }: Parts, result: Result): Promise<void> {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const target = await vscode.window.showSaveDialog({
    defaultUri: folder && vscode.Uri.joinPath(folder, "wperf.data"),
  });
  if (!target) return;
  await results.refresh(result);
  const { entry } = result;
  await withProgress(`Saving ${entry.title}`, (cancel) => client.save(entry, target.fsPath, cancel));
}
