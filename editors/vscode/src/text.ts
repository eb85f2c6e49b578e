// Numbers as the editor shows them, and names made safe for each place that would interpret them.

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const significant = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export function figure(value: number | null): string {
  if (value === null) return "–";
  // A small ratio must not read as 0.
  return (Math.abs(value) < 1 ? significant : grouped).format(value);
}

export function percent(value: number | null): string {
  return value === null ? "–" : `${value.toFixed(2)}%`;
}

export function share(part: number, whole: number): number {
  return whole > 0 ? (100 * part) / whole : 0;
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Such as `62.11% (477 hits)`. */
export function cost(percentage: number, hits: number): string {
  return `${percent(percentage)} (${counted(hits, "hit")})`;
}

/** Replaces what would break a line, or reorder the text around it. */
export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, " ");
}

/** Markdown that shows `text` as it is. Escaping would not do: bare addresses would become links. */
export function codeSpan(text: string): string {
  const fence = fenceFor(text, 1);
  return `${fence} ${oneLine(text)} ${fence}`;
}

export function codeBlock(lines: readonly string[]): string {
  const text = lines.map(oneLine).join("\n");
  const fence = fenceFor(text, 3);
  return `${fence}plaintext\n${text}\n${fence}`;
}

function fenceFor(text: string, least: number): string {
  const runs: string[] = text.match(/`+/g) ?? [];
  return "`".repeat(runs.reduce((length, run) => Math.max(length, run.length + 1), least));
}

/** Notifications turn `[text](command:...)` into a link that runs the command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

/** The status bar and quick picks turn `$(name)` into an icon. */
export function withoutIcons(text: string): string {
  return oneLine(text).replaceAll("$(", "$\u200b(");
}

/** Explorer's "Copy as path" puts quotes around a path. */
export function unquoted(path: string): string {
  return path.trim().replace(/^"(.*)"$/, "$1");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
