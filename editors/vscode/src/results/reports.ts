// The program's own HTML pages, shown in the editor: flame graph, counts and comparison.

import * as vscode from "vscode";
import { withProgress } from "../feedback";
import type { Client } from "../program/client";
import type { Storage } from "../recording/storage";
import type { Sources } from "../sources/sources";
import { oneLine } from "../text";
import type { Result } from "./results";

export class Reports {
  constructor(
    private readonly client: Client,
    private readonly storage: Storage,
    private readonly sources: Sources,
    private readonly onError: (error: unknown) => void,
  ) {}

  async show(result: Result, tab: "Functions" | "Flame graph" | "Counts"): Promise<void> {
    const { entry } = result;
    const html = await withProgress(`Reading ${entry.title}`, (cancel) => this.client.report(entry, cancel));
    this.open(entry.title, html.replace("<body>", `<body data-tab="${tab}">`), [result]);
  }

  async compare(before: Result, after: Result): Promise<void> {
    const html = await withProgress("Comparing", (cancel) =>
      this.storage.asOnePath(before.entry.files, (first) =>
        this.storage.asOnePath(after.entry.files, (second) => this.client.comparison(first, second, cancel)),
      ),
    );
    this.open(`${before.entry.title} → ${after.entry.title}`, html, [after, before]);
  }

  private open(title: string, html: string, results: readonly Result[]): void {
    const options = { enableScripts: true, retainContextWhenHidden: true, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel("wperf.report", oneLine(title), vscode.ViewColumn.Active, options);
    const profiles = results.map(({ profile }) => profile);
    panel.webview.onDidReceiveMessage(({ type, file, line }: Record<string, unknown>) => {
      // The page can open only what its profiles name.
      const profile = profiles.find(({ files }) => files.some(({ path }) => path === file));
      if (type !== "reveal" || !profile || typeof file !== "string" || typeof line !== "number") return;
      const { One, Two } = vscode.ViewColumn;
      this.sources.reveal(profile, file, line, panel.viewColumn === One ? Two : One).catch(this.onError);
    });
    panel.webview.html = html;
  }
}
