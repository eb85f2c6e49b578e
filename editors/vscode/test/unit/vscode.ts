// Stands in for the editor's API in unit tests. It has only what results and the recorder use.

export class EventEmitter {
  private readonly listeners: (() => void)[] = [];
  readonly event = (listener: () => void) => this.listeners.push(listener);

  fire(): void {
    for (const listener of this.listeners) listener();
  }
}

export class CancellationError extends Error {}

export const ProgressLocation = { Notification: 15 };

export const commands = { executeCommand: () => undefined };

export const window = {
  withProgress: (_: unknown, work: (progress: unknown, token: unknown) => unknown) =>
    work({ report: () => undefined }, { onCancellationRequested: () => undefined }),
};
