// The extension's side of the Sampling Settings page.

import * as vscode from "vscode";
import { programPath } from "../environment";
import type { Client } from "../program/client";
import { messageOf } from "../text";
import type { FromPage, ToPage } from "./messages";
import type { Recorder } from "./recorder";

export class SettingsPage implements vscode.Disposable {
  private panel?: vscode.WebviewPanel;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly assets: vscode.Uri,
    private readonly client: Client,
    private readonly recorder: Recorder,
  ) {
    this.subscriptions = vscode.Disposable.from(
      recorder.onDidChange(() => this.sendProgress()),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (this.panel && change.affectsConfiguration("wperf.path")) void this.receive({ type: "ready" });
      }),
    );
  }

  show(): void {
    if (this.panel) {
      this.panel.reveal();
      return;
    }
    const options = { enableScripts: true, localResourceRoots: [this.assets] };
    this.panel = vscode.window.createWebviewPanel(
      "wperf.settings",
      "Sampling Settings",
      vscode.ViewColumn.Active,
      options,
    );
    this.panel.onDidDispose(() => (this.panel = undefined));
    this.panel.webview.onDidReceiveMessage((message: FromPage) => this.receive(message));
    this.panel.webview.html = this.html(this.panel.webview);
  }

  dispose(): void {
    this.subscriptions.dispose();
    this.panel?.dispose();
  }

  private async receive(message: FromPage): Promise<void> {
    switch (message.type) {
      case "ready":
        this.sendState();
        return this.sendMachine();
      case "describe":
        return this.sendMachine();
      case "changed":
        this.recorder.settings = message.settings;
        return;
      case "browse":
        return this.browse();
      case "record":
        return vscode.commands.executeCommand("wperf.record");
      case "cancel":
        return this.recorder.cancel();
      case "check":
        return vscode.commands.executeCommand("wperf.checkInstallation");
    }
  }

  private async browse(): Promise<void> {
    const defaultUri = vscode.workspace.workspaceFolders?.[0]?.uri;
    const [file] = (await vscode.window.showOpenDialog({ title: "Executable to measure", defaultUri })) ?? [];
    if (!file) return;
    this.recorder.settings = { ...this.recorder.settings, executable: file.fsPath };
    this.sendState();
  }

  private sendState(): void {
    const { settings, status } = this.recorder;
    this.send({ type: "settings", settings, program: programPath(), isWindows: process.platform === "win32" });
    this.send({ type: "status", status });
  }

  /** Sends no other settings, as they would overwrite what the user is typing. */
  private sendProgress(): void {
    const { settings, status } = this.recorder;
    if (status.isRunning) this.send({ type: "amended", change: { recentEvents: settings.recentEvents } });
    this.send({ type: "status", status });
  }

  private async sendMachine(): Promise<void> {
    try {
      this.send({ type: "machine", machine: await this.client.machine() });
    } catch (error) {
      this.send({ type: "machineError", message: messageOf(error) });
    }
  }

  private send(message: ToPage): void {
    void this.panel?.webview.postMessage(message);
  }

  private html(webview: vscode.Webview): string {
    const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.assets, name)).toString();
    const policy = `default-src 'none'; script-src ${webview.cspSource}; style-src ${webview.cspSource}`;
    return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>Sampling Settings</title>
<link rel="stylesheet" href="${asset("settings.css")}">
</head>
<body><script src="${asset("settings.js")}"></script></body>
</html>`;
  }
}
