// Matching the paths in a recording, which may be from another machine, to files on this one.

/** Says that what was compiled under `from` is under `to` here. Either may be a file. */
export interface Mapping {
  from: string;
  to: string;
}

export interface Candidate {
  path: string;
  /** Its path within its workspace folder. */
  relative: string;
}

export function fileName(path: string): string {
  return parts(path).at(-1) ?? path;
}

function parts(path: string): string[] {
  const kept: string[] = [];
  for (const part of path.split(/[/\\]/)) {
    if (part === "..") kept.pop();
    else if (part !== "" && part !== ".") kept.push(part);
  }
  return kept;
}

/** Windows ignores case, and its linkers do not always keep it. */
function comparer(...paths: string[]): (a?: string, b?: string) => boolean {
  const ignoresCase = paths.some((path) => /^[a-z]:|\\/i.test(path));
  return (a, b) => a !== undefined && (ignoresCase ? a.toLowerCase() === b?.toLowerCase() : a === b);
}

/** How many names two paths share at their ends. */
export function commonSuffix(first: string, second: string): number {
  const [a, b, same] = [parts(first), parts(second), comparer(first, second)];
  let length = 0;
  while (same(a.at(-1 - length), b.at(-1 - length))) length++;
  return length;
}

/**
 * Pairs recorded paths with files of the workspace. Each must be the other's one best match, and a
 * shared file name is too little, unless one of the paths has no more to it: a library's `util.c`
 * must not colour the user's.
 */
export function matchBySuffix(recorded: readonly string[], candidates: readonly Candidate[]): Map<string, string> {
  const matches = new Map<string, string>();
  for (const path of recorded) {
    const file = onlyBest(candidates, (candidate) => commonSuffix(path, candidate.path));
    if (!file || onlyBest(recorded, (other) => commonSuffix(other, file.path)) !== path) continue;
    const needed = Math.min(2, parts(path).length, parts(file.relative).length);
    if (commonSuffix(path, file.path) >= needed) matches.set(path, file.path);
  }
  return matches;
}

function onlyBest<T>(items: readonly T[], score: (item: T) => number): T | undefined {
  const [first, second] = items.map((item) => ({ item, score: score(item) })).sort((a, b) => b.score - a.score);
  return first && first.score > (second?.score ?? 0) ? first.item : undefined;
}

/** What the user's choice of `local` for `recorded` says about the files around it. */
export function mappingFor(recorded: string, local: string): Mapping {
  const from = parts(recorded);
  // One name always stays, as an empty `from` would stand for every path.
  const shared = Math.min(commonSuffix(recorded, local), from.length - 1);
  const to = local.replace(new RegExp(`([/\\\\][^/\\\\]+){${shared}}$`), "");
  return { from: from.slice(0, from.length - shared).join("/"), to };
}

export function applyMapping({ from, to }: Mapping, recorded: string): string | undefined {
  const [prefix, path, same] = [parts(from), parts(recorded), comparer(recorded)];
  const applies = prefix.every((part, index) => same(part, path[index]));
  return applies ? [to, ...path.slice(prefix.length)].join("/") : undefined;
}

/** A glob for files of this name in any case. It may match a few others. */
export function globFor(name: string): string {
  const anyCase = (letter: string) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`;
  // The editor's search goes by bytes, so `?` and brackets do not fit the letters beyond ASCII.
  const wild = name.replace(/[*?[\]{},! ]/g, "?").replace(/[^!-~]+/g, "*");
  return `**/${wild.replace(/[a-z]/gi, anyCase)}`;
}
