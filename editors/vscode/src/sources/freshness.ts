// Whether a source file is still the one that was measured.

import { createHash } from "node:crypto";
import type { Hash } from "../generated/profile";

const ALGORITHMS = ["md5", "sha1", "sha256"];

export interface Contents {
  /** The text in the editor. */
  text: string;
  /** The bytes on disk, unless the editor has unsaved changes. */
  bytes?: Uint8Array;
  /** When it last changed, in milliseconds since 1970. */
  modified: number;
}

/** Which of a profile's entries for a file are shown on its text. */
export interface Fit {
  files: number[];
  /** Why their lines may have moved. */
  stale?: string;
  /** Whether the hits of another version of the file are left out. */
  isPartial?: boolean;
}

/** After an edit, a rebuild and a rerun, only the new build's hits fit the text. */
export function fit(files: number[], reasons: readonly (string | undefined)[]): Fit {
  const fresh = files.filter((_, index) => !reasons[index]);
  if (fresh.length === 0) return { files, stale: reasons[0] };
  return fresh.length < files.length ? { files: fresh, isPartial: true } : { files };
}

/** Says how the file differs from the one recorded at `time`, if it does. */
export function staleness(hash: Hash | null | undefined, time: number, contents: Contents): string | undefined {
  if (hash?.algorithm === "outdated") return "changed after the build";
  if (hash && ALGORITHMS.includes(hash.algorithm)) {
    return hasHash(contents, hash) ? undefined : "changed since the recording";
  }
  return contents.modified > time ? "may have changed since the recording" : undefined;
}

/** Another checkout may have other line endings, or a byte order mark, and the same lines. */
export function hasHash({ text, bytes }: Omit<Contents, "modified">, { algorithm, value }: Hash): boolean {
  if (!ALGORITHMS.includes(algorithm)) return false;
  const matches = (data: Uint8Array | string) => createHash(algorithm).update(data).digest("hex") === value;
  if (bytes && matches(bytes)) return true;
  const lines = text.replace(/^\ufeff/, "").split(/\r?\n/);
  return [lines.join("\n"), lines.join("\r\n")].some((saved) => matches(saved) || matches(`\ufeff${saved}`));
}
