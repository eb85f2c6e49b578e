// Runs a measurement with progress and Cancel, and adds it to the results.

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import type { Client } from "../program/client";
import type { Entry, Result, Results } from "../results/results";
import { fileName } from "../sources/paths";
import { messageOf, unquoted, withoutLinks } from "../text";
import type { Status } from "./messages";
import { DEFAULTS, type Settings, isTimeline, problems, recentAfter, toArguments } from "./settings";
import type { Storage } from "./storage";

const SETTINGS_KEY = "settings";

export interface Request {
  settings: Settings;
  /** The result that gets the new samples. */
  into?: Result;
  forceLock?: boolean;
}

export class Recorder implements vscode.Disposable {
  private readonly changes = new vscode.EventEmitter<void>();
  private stop?: AbortController;
  private error?: string;
  readonly onDidChange = this.changes.event;

  constructor(
    private readonly client: Client,
    private readonly results: Results,
    private readonly storage: Storage,
    private readonly state: vscode.Memento,
  ) {}

  get settings(): Settings {
    // On Windows, call stacks cost a suspension for each sample, and the driver has none.
    const callStacks = process.platform !== "win32";
    return { ...DEFAULTS, callStacks, ...this.state.get<Partial<Settings>>(SETTINGS_KEY) };
  }

  set settings(settings: Settings) {
    void this.state.update(SETTINGS_KEY, settings);
  }

  get status(): Status {
    return { isRunning: this.stop !== undefined, error: this.error };
  }

  async record(request: Request): Promise<Result> {
    if (this.stop) throw new Error("a recording is running already; wait for it, or cancel it");
    const [problem] = problems(request.settings);
    if (problem) throw new Error(problem);
    const stop = new AbortController();
    this.settings = {
      ...this.settings,
      recentEvents: recentAfter({ ...this.settings, events: request.settings.events }),
    };
    this.setStatus(stop);
    try {
      const result = await this.run(request, stop);
      this.setStatus(undefined);
      return result;
    } catch (error) {
      this.setStatus(undefined, messageOf(error));
      throw error;
    }
  }

  cancel(): void {
    this.stop?.abort();
  }

  dispose(): void {
    this.cancel();
    this.changes.dispose();
  }

  private async run(request: Request, stop: AbortController): Promise<Result> {
    const { settings, into } = request;
    const file = await this.storage.newFile();
    const entry = entryFor(settings, file);
    this.results.expect(entry);
    try {
      await this.measure(request, file, stop);
      // Counts are not added up: each run is a result, to compare with the others.
      return await (into && settings.mode !== "count" ? this.results.extend(into, entry) : this.results.open(entry));
    } catch (error) {
      if (existsSync(file)) throw new Error(`${messageOf(error)}. The recording is kept in ${file}`, { cause: error });
      this.results.forget(entry);
      throw error;
    }
  }

  private async measure({ settings, forceLock }: Request, file: string, stop: AbortController): Promise<void> {
    const extra = ["--data", file];
    if (isTimeline(settings)) extra.push("--output-csv", `${file}.csv`);
    if (forceLock) extra.push("--force-lock");
    const title = withoutLinks(`Recording ${targetOf(settings)}`);
    const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
    await vscode.window.withProgress(options, async (progress, token) => {
      token.onCancellationRequested(() => stop.abort());
      const start = Date.now();
      const ticker = setInterval(() => {
        const seconds = Math.round((Date.now() - start) / 1000);
        progress.report({
          message: stop.signal.aborted ? "finishing" : `${seconds} s. Cancel keeps the samples so far.`,
        });
      }, 500);
      try {
        await this.client.measure(toArguments(settings, extra), stop.signal);
      } finally {
        clearInterval(ticker);
      }
    });
    if (!existsSync(file)) throw new Error("the run ended before anything was recorded");
  }

  private setStatus(stop: AbortController | undefined, error?: string): void {
    this.stop = stop;
    this.error = error;
    void vscode.commands.executeCommand("setContext", "wperf.isRecording", stop !== undefined);
    this.changes.fire();
  }
}

function entryFor(settings: Settings, file: string): Entry {
  const title = `${targetOf(settings)} at ${new Date().toLocaleTimeString()}`;
  const options = settings.mode === "count" && settings.metrics.length > 0 ? ["-m", settings.metrics.join(",")] : [];
  return { title, files: [file], options, settings };
}

function targetOf({ pid, executable }: Settings): string {
  return pid.trim() ? `process ${pid.trim()}` : fileName(unquoted(executable));
}
