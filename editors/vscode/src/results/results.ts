// The loaded results, and which of them colours the editor.

import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import * as vscode from "vscode";
import { withProgress } from "../feedback";
import type { WperfProfile } from "../generated/profile";
import type { Client, Input } from "../program/client";
import type { Settings } from "../recording/settings";

const ENTRIES_KEY = "results";

/** What is remembered of a result between windows. */
export interface Entry extends Input {
  title: string;
  /** How it was recorded, if that was here. */
  settings?: Settings;
}

export interface Result {
  readonly id: number;
  entry: Entry;
  profile: WperfProfile;
  /** When it was recorded, in milliseconds since 1970. */
  time: number;
}

export interface Selection {
  result: Result;
  /** The index of the event, if the user has chosen one. */
  event?: number;
}

export class Results implements vscode.Disposable {
  private readonly changes = new vscode.EventEmitter<void>();
  private results: Result[] = [];
  /** Entries of an earlier window that are not loaded. They are kept, as the fault may pass. */
  private waiting: Entry[];
  private selection?: Selection;
  private nextId = 0;
  readonly onDidChange = this.changes.event;

  constructor(
    private readonly client: Client,
    private readonly state: vscode.Memento,
  ) {
    this.waiting = state.get<Entry[]>(ENTRIES_KEY, []).filter(({ files }) => files.every((file) => existsSync(file)));
  }

  /** The newest comes first. */
  get all(): readonly Result[] {
    return this.results;
  }

  get active(): Selection | undefined {
    return this.selection;
  }

  get entries(): Entry[] {
    return [...this.results.map(({ entry }) => entry), ...this.waiting];
  }

  /** Loads what the last window had open. None becomes active, as the code has probably moved on. */
  async restore(onError: (error: unknown) => void): Promise<void> {
    for (const entry of this.waiting) {
      try {
        const loaded = await this.load(entry);
        if (!this.waiting.includes(entry)) continue;
        this.waiting = this.waiting.filter((other) => other !== entry);
        this.results.push({ id: this.nextId++, ...loaded });
        this.changed();
      } catch (error) {
        onError(error);
      }
    }
  }

  /** Loads an entry and makes it active. A file that is open already is read again. */
  async open(entry: Entry): Promise<Result> {
    const isSame = (other: Entry) => other.files.length === 1 && other.files[0] === entry.files[0];
    const existing = this.results.find((result) => isSame(result.entry));
    if (existing) return this.reread(existing, {});
    const loaded = await withProgress(`Reading ${entry.title}`, (cancel) => this.load(entry, cancel));
    const result = { id: this.nextId++, ...loaded };
    this.waiting = this.waiting.filter((other) => !isSame(other));
    this.results.unshift(result);
    this.selection = { result };
    this.changed();
    return result;
  }

  /** Reads a result again with other files or options. If that fails, it stays as it was. */
  async reread(result: Result, change: Partial<Input>): Promise<Result> {
    const entry = { ...result.entry, ...change };
    Object.assign(result, await withProgress(`Reading ${entry.title}`, (cancel) => this.load(entry, cancel)));
    if (this.results.includes(result)) this.selection = { result };
    this.changed();
    return result;
  }

  activate(selection: Selection | undefined): void {
    if (selection && !this.results.includes(selection.result)) return;
    if (selection?.result === this.selection?.result && selection?.event === this.selection?.event) return;
    this.selection = selection;
    this.changed();
  }

  close(result: Result): void {
    this.results = this.results.filter((other) => other !== result);
    if (this.selection?.result === result) this.selection = undefined;
    this.changed();
  }

  clear(): void {
    this.results = [];
    this.waiting = [];
    this.selection = undefined;
    this.changed();
  }

  dispose(): void {
    this.changes.dispose();
  }

  private async load(entry: Entry, cancel?: AbortSignal): Promise<Omit<Result, "id">> {
    const profile = await this.client.profile(entry, cancel);
    const started = profile.runs[0]?.started;
    return { entry, profile, time: started ? started * 1000 : (await stat(entry.files[0] ?? "")).mtimeMs };
  }

  private changed(): void {
    void this.state.update(ENTRIES_KEY, this.entries);
    this.changes.fire();
  }
}
