// Where and how the program is run, from the editor's settings.

import { homedir } from "node:os";
import * as vscode from "vscode";
import type { Environment } from "./program/client";
import { unquoted } from "./text";

export function environment(log: vscode.OutputChannel): Environment {
  // The manifest keeps the extension off in such a workspace, but a setting can overrule the manifest.
  if (!vscode.workspace.isTrusted) throw new Error("nothing is run in Restricted Mode; trust this workspace first");
  return {
    program: programPath(),
    cwd: workingFolder(),
    symbolPaths: vscode.workspace.getConfiguration("wperf").get<string[]>("symbolPaths", []).map(expanded),
    log: (text) => log.append(text),
  };
}

export function programPath(): string {
  return expanded(vscode.workspace.getConfiguration("wperf").get("path", "")) || "wperf";
}

function workingFolder(): string {
  return vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
}

function expanded(path: string): string {
  return unquoted(path)
    .replace(/^~(?=[/\\])/, homedir)
    .replaceAll("${workspaceFolder}", workingFolder);
}
