// The editor that the page may be shown in.

declare const acquireVsCodeApi: (() => { postMessage(message: unknown): void }) | undefined;

const editor = typeof acquireVsCodeApi === "function" ? acquireVsCodeApi() : undefined;

/** Asks the editor, if there is one, to show a line of source. */
export function reveal(file: string, line: number): void {
  editor?.postMessage({ type: "reveal", file, line });
}
