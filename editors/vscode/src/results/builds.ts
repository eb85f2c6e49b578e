// Whether the executables at hand are the builds that were recorded.

import type { WperfProfile } from "../generated/profile";
import { fileName } from "../sources/paths";

/** The program's warning for a binary or debug file that it found, and refused. Its remedy is a flag. */
const OTHER_BUILD = /^(no name for .*(?:is (?:of )?another build|has changed since it was recorded)[^;]*);/;

/** Why samples have no names, if that is because an executable is not the recorded one. */
export function wrongBuild({ warnings }: WperfProfile): string | undefined {
  return warnings.map((warning) => OTHER_BUILD.exec(warning)?.[1]).find(Boolean);
}

/** Whether a reason from `wrongBuild` blames a PDB or debug file, and no executable. */
export function isOfDebugFile(reason: string): boolean {
  return !/is another build|has changed since it was recorded/.test(reason);
}

/** The name of an executable, library or source file that is not the same in two profiles. */
export function changedBetween(first: WperfProfile, second: WperfProfile): string | undefined {
  const [before, after] = [identities(first), identities(second)];
  const changed = [...after].find(([path, identity]) => (before.get(path) ?? identity) !== identity);
  return changed && fileName(changed[0]);
}

function identities({ modules, files }: WperfProfile): Map<string, string | undefined> {
  return new Map([
    ...modules.map(({ path, build }) => [path, build ?? ""] as const),
    ...files.map(({ path, hash }) => [path, hash?.value] as const),
  ]);
}
